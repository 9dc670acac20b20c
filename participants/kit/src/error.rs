//! Errors, named for the recovery that they need.

use sagastream_transport::telemetry::with_causes;
use std::backtrace::Backtrace;
use std::fmt;
use std::time::Duration;

pub type Result<T> = std::result::Result<T, Error>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// No saga waits longer, and a wait that another system names could overflow a clock.
const LONGEST_WAIT: Duration = sagastream_proto::protocol::PURGE_HORIZON;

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

    /// An outage with a time to wait, such as HTTP's `Retry-After`.
    ///
    /// From an [`OutsideStep`](crate::OutsideStep)'s call, it keeps every instance from making any call for
    /// that step until `wait` is over. From another handler, it is the pause before the next attempt.
    pub fn unavailable_for(cause: impl Into<Cause>, wait: Duration) -> Self {
        Self::unavailable(Noted { cause: cause.into(), note: wait.min(LONGEST_WAIT) })
    }

    /// Takes a backtrace, for the dead letter.
    pub fn failed(cause: impl Into<Cause>) -> Self {
        Self::failed_at(cause, Backtrace::force_capture())
    }

    pub fn unreadable(cause: impl Into<Cause>) -> Self {
        Self::Unreadable(cause.into())
    }

    pub(crate) fn failed_at(cause: impl Into<Cause>, backtrace: Backtrace) -> Self {
        Self::Failed(Box::new(Noted { cause: cause.into(), note: backtrace }))
    }

    /// What [`Error::unavailable_for`] was given.
    pub(crate) fn wait(&self) -> Option<Duration> {
        self.note().copied()
    }

    pub(crate) fn backtrace(&self) -> Option<&Backtrace> {
        self.note()
    }

    fn note<T: 'static>(&self) -> Option<&T> {
        self.cause().downcast_ref::<Noted<T>>().map(|noted| &noted.note)
    }

    fn cause(&self) -> &Cause {
        let (Self::Unavailable(cause) | Self::Failed(cause) | Self::Unreadable(cause)) = self;
        cause
    }
}

/// A cause with a note for the kit. It prints as the cause alone.
struct Noted<T> {
    cause: Cause,
    note: T,
}

impl<T> fmt::Debug for Noted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.cause, f)
    }
}

impl<T> fmt::Display for Noted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.cause, f)
    }
}

impl<T> std::error::Error for Noted<T> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.source()
    }
}

/// Prints the error with all of its causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_causes(self.cause().as_ref()))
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
        // A migration has changed the columns of a prepared statement. A new connection prepares it afresh.
        let outdated = error.as_db_error().and_then(|error| error.routine()) == Some("RevalidateCachedQuery");
        if passing || outdated { Self::unavailable(error) } else { Self::failed(error) }
    }
}
