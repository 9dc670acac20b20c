//! The wire contract of sagastream: the envelope, its two encodings, topic names and key partitioning.

mod encoding;
mod envelope;
mod json;
mod partition;
mod parts;
mod protobuf;
mod time;
pub mod topics;

pub use encoding::{CONTENT_TYPE_HEADER, DecodeError, Encoding};
pub use envelope::{Envelope, Intent, MAX_ID_BYTES, SCHEMA_VERSION, StepResult};
pub use partition::partition_for;
pub use parts::{Part, join_parts, split_parts};
pub use time::Timestamp;

/// The message types that mean the same in every saga.
pub mod kinds {
    pub const START_SAGA: &str = "StartSaga";
}

/// The reference shop's payloads, for either encoding.
pub mod shop {
    include!(concat!(env!("OUT_DIR"), "/shop.v1.rs"));
}
