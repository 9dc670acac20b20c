//! Who acts, and why.

use crate::exit::Exit;
use anyhow::Result;
use nix::unistd::{Uid, User};

#[derive(clap::Args)]
pub(crate) struct Signature {
    /// Why. It is kept, for whoever looks later
    #[arg(long, value_name = "TEXT", value_parser = not_blank, required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Who does this [default: your login name]
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    author: Option<String>,
}

impl Signature {
    /// Empty only in a dry run.
    pub(crate) fn reason(&self) -> String {
        self.reason.clone().unwrap_or_default()
    }

    pub(crate) fn author(&self) -> Result<String> {
        let login = || Some(User::from_uid(Uid::current()).ok()??.name);
        let unknown = || Exit::Usage.because("your user has no login name: give one with --author").into();
        self.author.clone().or_else(login).ok_or_else(unknown)
    }
}

/// An empty argument is most often a shell's variable that was never set.
pub(crate) fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.into()) }
}
