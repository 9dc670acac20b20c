//! Cleaning up after this process, even when it gets no chance to.

use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that waits on a pipe from this process, and runs a script if the pipe closes. The kernel
/// closes it however this process ends, `kill -9` included. Dropping a tether calls the script off.
///
/// The shell leads a process group of its own, which a terminal's Ctrl-C doesn't reach.
#[derive(Debug)]
pub(crate) struct Tether(Child);

impl Tether {
    /// The script finds `argument` in `$1`.
    pub(crate) fn new(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", &format!("trap '' HUP INT QUIT TERM; read -r _; {script}"), "sagastream-tether"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
            .context("cannot start /bin/sh")
    }

    pub(crate) fn process_group(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
