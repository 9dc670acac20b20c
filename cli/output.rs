//! Standard output, for a verb whose result may be piped or redirected.

use anyhow::Context;
use std::io::{ErrorKind, Write};

/// A reader that stops early, as `head` does, is no error.
pub(crate) fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// For the person, on standard error. Unlike `eprint!`, it doesn't panic once the reader has gone.
pub(crate) fn note(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
