//! Exit codes, which tell a script what happened.

use std::fmt;
use std::process::ExitCode;

/// Every code but 0, for success, and 1, for any other error. docs/cli.md lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// As clap's own.
    Usage = 2,
    NotFound = 3,
    Refused = 4,
    Partial = 5,
    Unreachable = 6,
    Undone = 7,
    Parked = 8,
    Pending = 9,
    Unhealthy = 10,
    /// As a shell reports Ctrl-C.
    Interrupted = 130,
}

/// An end of a verb that has its own exit code.
#[derive(Debug)]
pub(crate) struct Failure {
    exit: Exit,
    /// For standard error. `None` if the verb's output has said it all.
    message: Option<String>,
}

impl Exit {
    pub(crate) fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<Failure>().map(|failure| failure.exit)
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Failure {
        Failure { exit: self, message: Some(message.into()) }
    }

    pub(crate) fn silently(self) -> anyhow::Result<()> {
        Err(Failure { exit: self, message: None }.into())
    }
}

/// Says what has gone wrong, unless the verb has, and gives the code for it.
pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    let failure = error.downcast_ref::<Failure>();
    match failure {
        Some(Failure { message: None, .. }) => {}
        Some(Failure { exit: Exit::Partial, .. }) => crate::output::note(&format!("warning: {error:#}\n")),
        _ => crate::output::note(&format!("error: {error:#}\n")),
    }
    failure.map_or(ExitCode::FAILURE, |failure| ExitCode::from(failure.exit as u8))
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message.as_deref().unwrap_or_default())
    }
}

impl std::error::Error for Failure {}
