//! Errors, named for the recovery that they need.

use sagastream_transport::telemetry::with_causes;
use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why work could not be done. A refusal is not an error, but an [`Outcome`](crate::Outcome).
#[derive(Debug)]
pub enum Error {
    /// Something that the work needs is away or busy. The kit pauses and tries again, without limit.
    Unavailable(Cause),
    /// The work itself failed. The kit tries a few times, and then makes its message a dead letter.
    Failed(Cause),
    /// The message can never be handled, and is a dead letter at once.
    Unreadable(Cause),
}

impl Error {
    pub fn unavailable(cause: impl Into<Cause>) -> Self {
        Self::Unavailable(cause.into())
    }

    pub fn failed(cause: impl Into<Cause>) -> Self {
        Self::Failed(cause.into())
    }

    pub fn unreadable(cause: impl Into<Cause>) -> Self {
        Self::Unreadable(cause.into())
    }
}

/// Prints the error with all of its causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unavailable(cause) | Self::Failed(cause) | Self::Unreadable(cause)) = self;
        f.write_str(&with_causes(cause.as_ref()))
    }
}

impl std::error::Error for Error {}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        /// SQLSTATEs that say nothing about the message: a lost connection, a server that is read-only,
        /// a session that timed out, a deadlock, a full disk, a lock timeout, a shutdown, an I/O error.
        const PASSING: [&str; 8] = ["08", "25006", "25P03", "40", "53", "55P03", "57", "58"];

        let passing = match error.code() {
            Some(state) => PASSING.iter().any(|prefix| state.code().starts_with(prefix)),
            None => {
                let cause = std::error::Error::source(&error);
                error.is_closed() || cause.is_some_and(|cause| cause.is::<std::io::Error>())
            }
        };
        if passing { Self::unavailable(error) } else { Self::failed(error) }
    }
}
