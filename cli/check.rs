//! `sagastream check`: proves definitions safe, or tells how they go wrong.

use crate::{output, saga_file};
use sagastream_topology::{Definition, Machine, check};
use std::path::{Path, PathBuf};

/// Prove that a saga always ends done, undone or parked, or show the shortest run that doesn't
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream check order.toml")]
pub(crate) struct Args {
    /// The sagas' definitions
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(crate) fn run(Args { files }: &Args) -> anyhow::Result<()> {
    let mut failures = 0;
    for (index, file) in files.iter().enumerate() {
        let gap = if index == 0 { "" } else { "\n" };
        match read_runnable(file) {
            Ok(definition) => {
                let verdict = check(&definition).inspect_err(|_| failures += 1);
                let text = verdict.map_or_else(|story| story.to_string(), |report| report.to_string());
                output::print(&format!("{gap}{}: {text}\n", file.display()))?;
            }
            Err(error) => {
                failures += 1;
                eprintln!("{gap}error: {error:#}");
            }
        }
    }
    anyhow::ensure!(failures == 0, "{failures} of {} did not pass the check", files.len());
    Ok(())
}

/// So that no file passes here which `run` would refuse under any application's name.
fn read_runnable(file: &Path) -> anyhow::Result<Definition> {
    let definition = saga_file::read(file)?;
    Machine::new("any-application", vec![definition.clone()])?;
    Ok(definition)
}
