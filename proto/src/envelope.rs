//! The envelope around every request, command, reply and event.

use crate::{DecodeError, Encoding, Timestamp, json, protobuf};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// The version of the envelope that this crate writes.
pub const SCHEMA_VERSION: u32 = 1;

/// The longest `messageId`, `type` or `sagaId` that is read.
pub const MAX_ID_BYTES: usize = 512;

/// What a command asks of its participant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Intent {
    /// Apply the step.
    Do,
    /// Say what became of the step, and change nothing.
    Ask,
    /// Make sure that the step is never applied, unless it already was.
    Block,
    /// Reverse the step, or block it if it was not applied.
    Undo,
    /// Record what an operator found, and run no handler.
    Settle,
}

impl Intent {
    pub fn name(self) -> &'static str {
        match self {
            Self::Do => "do",
            Self::Ask => "ask",
            Self::Block => "block",
            Self::Undo => "undo",
            Self::Settle => "settle",
        }
    }
}

/// The payload of an earlier step's reply, passed on in a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepResult<'a> {
    pub step: Cow<'a, str>,
    /// In a JSON envelope, a protobuf result is written as a base64 string.
    pub encoding: Encoding,
    pub payload: Cow<'a, [u8]>,
}

/// One message. A decoded envelope borrows from the record where it can.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Envelope<'a> {
    /// Of the envelope and of its payload.
    pub encoding: Encoding,
    pub message_id: Cow<'a, str>,
    /// `type` on the wire.
    pub kind: Cow<'a, str>,
    pub saga_id: Cow<'a, str>,
    /// The name of the definition that a start starts.
    pub saga: Option<Cow<'a, str>>,
    /// The `messageId` of the message that this one answers or follows from.
    pub causation_id: Option<Cow<'a, str>>,
    pub occurred_at: Option<Timestamp>,
    pub app: Option<Cow<'a, str>>,
    pub intent: Option<Intent>,
    pub idempotency_key: Option<Cow<'a, str>>,
    pub first_sent_at: Option<Timestamp>,
    pub reply_to: Option<Cow<'a, str>>,
    pub reason: Option<Cow<'a, str>>,
    /// Who gave an operator's command.
    pub author: Option<Cow<'a, str>>,
    /// The step that an operator's command is about.
    pub step: Option<Cow<'a, str>>,
    /// In a `ResolveStep`, and in the `settle` that follows it: whether the step's effect stands.
    pub applied: Option<bool>,
    pub results: Vec<StepResult<'a>>,
    /// Passed through byte for byte: in JSON it must be one JSON value. Empty when absent or `null`,
    /// and then written as `{}`.
    pub payload: Cow<'a, [u8]>,
}

impl<'a> Envelope<'a> {
    /// Reads a record's value. Unknown fields are ignored.
    pub fn decode(encoding: Encoding, value: &'a [u8]) -> Result<Self, DecodeError> {
        if value.is_empty() {
            return Err(DecodeError::Empty);
        }
        let envelope = match encoding {
            Encoding::Json => json::decode(value)?,
            Encoding::Protobuf => protobuf::decode(value)?,
        };
        envelope.check_ids()?;
        Ok(envelope)
    }

    /// Fails unless `messageId`, `type` and `sagaId` are ones that [`Envelope::decode`] accepts.
    pub fn check_ids(&self) -> Result<(), DecodeError> {
        for (field, id) in [("messageId", &self.message_id), ("type", &self.kind), ("sagaId", &self.saga_id)]
        {
            if id.is_empty() {
                return Err(DecodeError::Missing(field));
            } else if id.len() > MAX_ID_BYTES {
                return Err(DecodeError::TooLong { field, bytes: id.len() });
            } else if id.bytes().fold(false, |found, byte| found | byte.is_ascii_control()) {
                return Err(DecodeError::Control(field));
            }
        }
        Ok(())
    }

    /// Appends the record's value to `out`.
    pub fn encode_into(&self, out: &mut Vec<u8>) {
        match self.encoding {
            Encoding::Json => json::encode(self, out),
            Encoding::Protobuf => protobuf::encode(self, out),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(400 + self.payload.len());
        self.encode_into(&mut out);
        out
    }

    /// A copy that borrows nothing.
    pub fn into_owned(self) -> Envelope<'static> {
        fn own<T: ToOwned + ?Sized>(value: Cow<'_, T>) -> Cow<'static, T> {
            Cow::Owned(value.into_owned())
        }
        let own_result = |StepResult { step, encoding, payload }| StepResult {
            step: own(step),
            encoding,
            payload: own(payload),
        };
        Envelope {
            message_id: own(self.message_id),
            kind: own(self.kind),
            saga_id: own(self.saga_id),
            saga: self.saga.map(own),
            causation_id: self.causation_id.map(own),
            app: self.app.map(own),
            idempotency_key: self.idempotency_key.map(own),
            reply_to: self.reply_to.map(own),
            reason: self.reason.map(own),
            author: self.author.map(own),
            step: self.step.map(own),
            applied: self.applied,
            results: self.results.into_iter().map(own_result).collect(),
            payload: own(self.payload),
            encoding: self.encoding,
            occurred_at: self.occurred_at,
            intent: self.intent,
            first_sent_at: self.first_sent_at,
        }
    }
}
