//! `sagastream init`: a saga file to start from.

use crate::output;
use anyhow::{Context, bail};
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

/// Write a commented saga file to start from. It never overwrites one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream init booking.toml")]
pub(crate) struct Args {
    /// The file to create
    #[arg(default_value = "saga.toml")]
    file: PathBuf,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let name = args.file.display();
    let mut file = match File::create_new(&args.file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{name} already exists, and is left as it is; give another name")
        }
        created => created.with_context(|| format!("cannot create {name}"))?,
    };
    file.write_all(include_bytes!("starter.toml")).with_context(|| format!("cannot write {name}"))?;
    output::print(&format!(
        "Wrote {name}. Edit it, then:\n  sagastream check {name}\n  sagastream graph {name}\n"
    ))
}
