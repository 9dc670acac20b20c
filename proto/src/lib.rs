//! The wire contract of sagastream: the envelope, its two encodings, topic names and key partitioning.

mod encoding;
mod envelope;
mod json;
mod partition;
mod parts;
mod protobuf;
pub mod protocol;
mod time;
pub mod topics;
mod trace;

pub use encoding::{CONTENT_TYPE_HEADER, DecodeError, Encoding};
pub use envelope::{Envelope, Intent, MAX_ID_BYTES, SCHEMA_VERSION, StepResult};
pub use partition::partition_for;
pub use parts::{Part, join_parts, split_parts};
pub use time::Timestamp;
pub use trace::{TRACEPARENT_HEADER, TraceParent};

/// The message types that mean the same in every saga.
pub mod kinds {
    pub const START_SAGA: &str = "StartSaga";
    pub const CANCEL_SAGA: &str = "CancelSaga";
    pub const CANCEL_REFUSED: &str = "CancelRefused";

    pub const NOT_FOUND: &str = "NotFound";
    pub const STILL_WORKING: &str = "StillWorking";
    pub const EXPIRED: &str = "Expired";

    pub const RETRY_SAGA: &str = "RetrySaga";
    pub const RESOLVE_STEP: &str = "ResolveStep";
    pub const ABANDON_SAGA: &str = "AbandonSaga";
}

/// The reference shop's payloads, for either encoding.
pub mod shop {
    include!(concat!(env!("OUT_DIR"), "/shop.v1.rs"));
}
