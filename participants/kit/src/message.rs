//! A command or an event, as a handler sees it.

use crate::{Error, Result};
use sagastream_proto::{Encoding, Envelope, Timestamp, TraceParent};
use sagastream_transport::telemetry::{Span, SpanKind};
use sagastream_transport::{Attempt, DeadLetter, Origin};
use serde::de::DeserializeOwned;

/// A record's value, and where it was read.
#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) origin: Origin,
    pub(crate) encoding: Encoding,
    pub(crate) trace: Option<TraceParent>,
    pub(crate) value: Vec<u8>,
}

impl Record {
    /// The message in it, or the dead letter that says why there is none.
    pub(crate) fn read(self) -> std::result::Result<Message, Box<DeadLetter>> {
        match Envelope::decode(self.encoding, &self.value).map(Envelope::into_owned) {
            Ok(envelope) => Ok(Message { envelope, record: self }),
            Err(error) => {
                Err(self.dead_letter(vec![Attempt::new(Timestamp::now(), error.to_string())]).into())
            }
        }
    }

    fn dead_letter(&self, attempts: Vec<Attempt>) -> DeadLetter {
        DeadLetter::new(self.origin.clone(), self.encoding, &self.value, attempts)
    }
}

/// A command or an event.
#[derive(Clone)]
pub struct Message {
    pub(crate) envelope: Envelope<'static>,
    pub(crate) record: Record,
}

impl Message {
    /// The message's `type`.
    pub fn kind(&self) -> &str {
        &self.envelope.kind
    }

    pub fn saga_id(&self) -> &str {
        &self.envelope.saga_id
    }

    /// A text that all of one step's commands share, and no other step's, even in another application.
    /// It is the idempotency key to give to an outside system.
    pub fn step_key(&self) -> String {
        let (key, app) = self.row_id();
        format!("{app}/{key}")
    }

    /// The `traceparent` for whatever is sent because of this message, if it is traced.
    pub fn trace(&self) -> Option<TraceParent> {
        self.record.trace
    }

    /// Begins a span, which is then the message's [`Message::trace`].
    pub(crate) fn enter_span(&mut self, kind: SpanKind, verb: &str) -> Span {
        let mut span = Span::under(self.trace(), kind, format_args!("{verb} {}", self.kind()));
        span.set("saga.id", self.saga_id());
        self.envelope.intent.into_iter().for_each(|intent| span.set("saga.intent", intent.name()));
        self.record.trace = span.context();
        span
    }

    /// Everything else that the message says.
    pub fn envelope(&self) -> &Envelope<'static> {
        &self.envelope
    }

    /// The payload, as a type that is defined for both encodings.
    pub fn payload<T: prost::Message + Default + DeserializeOwned>(&self) -> Result<T> {
        match self.envelope.encoding {
            Encoding::Json => self.json(),
            Encoding::Protobuf => T::decode(&*self.envelope.payload).map_err(Error::unreadable),
        }
    }

    /// The payload, for a service that speaks only JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let bytes = match (self.envelope.encoding, &*self.envelope.payload) {
            (Encoding::Protobuf, _) => {
                return Err(Error::unreadable("this service reads JSON, not protobuf"));
            }
            (Encoding::Json, []) => b"{}",
            (Encoding::Json, bytes) => bytes,
        };
        serde_json::from_slice(bytes).map_err(|error| Error::unreadable(format!("invalid payload: {error}")))
    }

    /// The `key` and `app` of a command's row.
    pub(crate) fn row_id(&self) -> (&str, &str) {
        let Envelope { idempotency_key, app, .. } = &self.envelope;
        (idempotency_key.as_deref().unwrap_or_default(), app.as_deref().unwrap_or_default())
    }

    pub(crate) fn dead_letter(&self, attempts: Vec<Attempt>) -> DeadLetter {
        // A step's key is `<saga id>/<step>`.
        let step = self.row_id().0.strip_prefix(self.saga_id()).and_then(|rest| rest.strip_prefix('/'));
        DeadLetter {
            saga_id: Some(self.saga_id().to_owned()),
            step: step.filter(|step| step.len() <= sagastream_proto::MAX_ID_BYTES).map(String::from),
            ..self.record.dead_letter(attempts)
        }
    }
}
