//! `sagastream verify`: compares a state folder with the changelog.

use anyhow::ensure;
use sagastream_processor::Comparison;
use sagastream_transport::KafkaSettings;
use std::path::PathBuf;

/// Compare a stopped instance's state folder with one that is rebuilt from the changelog
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream verify --app order-saga --state-dir sagastream-state")]
pub(crate) struct Args {
    /// The application's name
    #[arg(long, value_name = "NAME")]
    app: String,
    /// Kafka's brokers, with commas between
    #[arg(long, value_name = "HOST:PORT", default_value = "localhost:9092")]
    brokers: String,
    /// The folder. It needs room for a second copy of itself
    #[arg(long, value_name = "DIR", default_value = "sagastream-state")]
    state_dir: PathBuf,
}

pub(crate) fn run(Args { app, brokers, state_dir }: Args) -> anyhow::Result<()> {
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
