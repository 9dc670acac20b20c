//! Why the machine refuses a message.

use crate::{MAX_PAYLOAD_BYTES, Version};
use sagastream_proto::kinds::{ABANDON_SAGA, CANCEL_SAGA, RESOLVE_STEP, RETRY_SAGA, START_SAGA};
use sagastream_proto::{DecodeError, Timestamp};

/// A message that the machine cannot use. It has changed nothing and sent nothing.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    InvalidId(DecodeError),
    #[error(
        "{0:?} is not a type of request: use {START_SAGA}, {CANCEL_SAGA} or an event that the saga waits for"
    )]
    UnknownRequest(String),
    #[error("`saga` must name one of this application's sagas: {known}")]
    UnknownDefinition { known: String },
    #[error("the payload must be a set of named parts: {0}")]
    UnreadablePayload(DecodeError),
    #[error("the payload has no part `{0}`, which the saga needs")]
    MissingPart(String),
    #[error("the payload has the part `{0}` twice")]
    RepeatedPart(String),
    #[error(
        "the saga would hold {bytes} bytes of payload; the limit is {MAX_PAYLOAD_BYTES}: \
         store large data elsewhere and send a reference to it"
    )]
    TooLarge { bytes: usize },
    #[error("a saga with this id was already started with another input: use a new sagaId")]
    Conflict,
    #[error(
        "the start is from {0}, longer ago than finished sagas are kept, so this saga may have run already: \
         if it has not, send a new start"
    )]
    StaleStart(Timestamp),
    #[error("the message is for a saga that was never started, or that ended and is no longer kept")]
    UnknownSaga,
    #[error(
        "no step of the saga `{saga}` has the reply type {kind:?}: correct the participant or the definition"
    )]
    UnknownReply { saga: String, kind: String },
    #[error("the saga began on version {0} of its definition, which is not loaded")]
    UnknownVersion(Version),
    #[error("the saga has no room to keep this {kind:?}: send a smaller payload, or send it after the start")]
    NoRoom { kind: String },
    #[error("{0:?} is not a type of operation: use {RETRY_SAGA}, {RESOLVE_STEP} or {ABANDON_SAGA}")]
    UnknownOperation(String),
    #[error("this operation needs `{0}`")]
    MissingField(&'static str),
    #[error("`step` must name one of the saga's steps: {known}")]
    UnknownStep { known: String },
    #[error(
        "there is nothing to retry: a retry resends an unanswered command, repeats a step that failed past the \
         point of no return, or undoes the `step` that it names of an abandoned saga"
    )]
    NothingToRetry,
    #[error("step `{0}` cannot be resolved: it is settled or has not begun, and has no incident")]
    NothingToResolve(String),
    #[error("the saga has ended and cannot be abandoned: if it has an incident, resolve that step")]
    AlreadyEnded,
}
