//! `sagastream verify`: compares a state folder with the changelog.

use crate::application::Application;
use anyhow::ensure;
use sagastream_processor::Comparison;
use sagastream_transport::KafkaSettings;

/// Compare a stopped instance's state folder with one that is rebuilt from the changelog
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  sagastream verify --app order-saga --state-dir sagastream-state

The folder needs room for a second copy of itself.")]
pub(crate) struct Args {
    #[command(flatten)]
    application: Application,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let Application { app, brokers, state_dir } = args.application;
    let folder = state_dir.display();
    ensure!(state_dir.join("CURRENT").exists(), "{folder} is not a state folder: check --state-dir");
    let Comparison { tasks, states, differences } =
        sagastream_processor::verify(&KafkaSettings::new(brokers), &app, &state_dir)?;
    ensure!(
        differences.is_empty(),
        "{folder} differs from the changelog. Delete it, and the next start rebuilds it.\n{}",
        differences.join("\n")
    );
    crate::output::print(&format!("{folder} agrees with the changelog: {states} sagas in {tasks} tasks.\n"))
}
