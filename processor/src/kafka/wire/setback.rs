//! What a failed request means for its transaction.
//!
//! A request is repeated only if the broker has answered it, or never got it. One that may still be on
//! its way ends the producer, so it can never act on a later transaction.

use crate::log::Doubt;
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use std::fmt::Display;

pub(crate) enum Setback {
    /// The producer's last transaction is still being ended, or the group is between two generations.
    Early(Doubt),
    /// A leader or coordinator has moved, or is not ready.
    Moved(Doubt),
    Final(Doubt),
}

impl Setback {
    pub(crate) fn into_doubt(self) -> Doubt {
        let (Self::Early(doubt) | Self::Moved(doubt) | Self::Final(doubt)) = self;
        doubt
    }
}

impl From<Doubt> for Setback {
    fn from(doubt: Doubt) -> Self {
        Self::Final(doubt)
    }
}

/// Reads the error code in a broker's answer to `what`.
pub(crate) fn accepted(code: i16, what: impl Display) -> Result<(), Setback> {
    let Some(error) = code.err() else { return Ok(()) };
    let doubt = Doubt(format!("Kafka refused {what}: {error}"));
    Err(match error {
        ResponseError::ConcurrentTransactions | ResponseError::IllegalGeneration => Setback::Early(doubt),
        // The broker has given up waiting, but what it began may yet be done.
        ResponseError::RequestTimedOut => Setback::Final(doubt),
        error if error.is_retriable() => Setback::Moved(doubt),
        _ => Setback::Final(doubt),
    })
}

/// The same, for an answer with a code for each partition. One fault there bars the others' attempts.
pub(crate) fn all_accepted(codes: impl Iterator<Item = i16>, what: &str) -> Result<(), Setback> {
    let not_attempted = ResponseError::OperationNotAttempted.code();
    let cause = codes.filter(|&code| code != 0).min_by_key(|&code| code == not_attempted);
    accepted(cause.unwrap_or_default(), what)
}
