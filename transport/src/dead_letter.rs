//! The record of a message that could not be handled.

use crate::MAX_RECORD_BYTES;
use base64::prelude::{BASE64_STANDARD, Engine};
use sagastream_proto::{Encoding, Timestamp};
use serde::{Deserialize, Serialize};

/// A message that could not be handled, and why. On a `.dlt` topic it is JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeadLetter {
    /// Absent if the message could not be read that far.
    pub saga_id: Option<String>,
    pub step: Option<String>,
    pub origin: Origin,
    pub encoding: Encoding,
    /// The record's value, in base64.
    pub original: String,
    /// Whether `original` is only the value's start. The whole is at `origin`.
    pub truncated: bool,
    pub attempts: Vec<Attempt>,
}

/// Where a record was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

/// One failure to handle a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub at: Timestamp,
    /// The error with its causes.
    pub error: String,
    /// Where the error was made, or the handler panicked. Only a letter's last attempt has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backtrace: Option<String>,
}

impl Attempt {
    /// An error can quote the message, so its length is bounded.
    pub fn new(at: Timestamp, mut error: String) -> Self {
        error.truncate(error.floor_char_boundary(4_000));
        Self { at, error, backtrace: None }
    }

    /// Keeps the innermost frames of a long one.
    pub fn with_backtrace(self, mut backtrace: String) -> Self {
        backtrace.truncate(backtrace.floor_char_boundary(16_000));
        Self { backtrace: Some(backtrace), ..self }
    }
}

impl DeadLetter {
    /// Keeps as much of `value` as leaves the letter itself small enough to send.
    pub fn new(origin: Origin, encoding: Encoding, value: &[u8], attempts: Vec<Attempt>) -> Self {
        let kept = &value[..value.len().min(MAX_RECORD_BYTES / 2)];
        let (original, truncated) = (BASE64_STANDARD.encode(kept), kept.len() < value.len());
        Self { saga_id: None, step: None, origin, encoding, original, truncated, attempts }
    }

    /// The value of the record on the `.dlt` topic.
    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a dead letter has only text and numbers")
    }
}
