//! Standard output, for a verb whose result may be piped or redirected.

use anyhow::Context;
use std::io::{ErrorKind, Write};

/// A reader that stops early, as `head` does, is no error.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
