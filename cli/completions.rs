//! `sagastream completions`: completion of verbs and flags, for a shell.

use crate::output;
use clap_complete::Shell;

/// Print a shell's script for completing verbs and flags
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(sagastream completions bash)
  sagastream completions zsh > ~/.zfunc/_sagastream
  sagastream completions fish > ~/.config/fish/completions/sagastream.fish")]
pub(crate) struct Args {
    shell: Shell,
}

pub(crate) fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "sagastream", &mut script);
    output::print(&script)
}
