//! Writing messages to the outbox, in the transaction whose effects they report.

use crate::{Error, Result, Transaction};
use sagastream_proto::{Encoding, Envelope, Timestamp, TraceParent, join_parts, kinds, topics};
use sagastream_transport::{DeadLetter, MAX_RECORD_BYTES};
use uuid::Uuid;

/// A record that waits for its transaction's commit.
pub(crate) struct Outgoing {
    topic: String,
    key: Option<String>,
    encoding: Encoding,
    trace: Option<TraceParent>,
    value: Vec<u8>,
}

/// The start of a saga.
pub struct Start<'a> {
    /// The application that runs it.
    pub app: &'a str,
    /// The name of its definition.
    pub saga: &'a str,
    pub saga_id: &'a str,
    pub encoding: Encoding,
    /// By name, each written in `encoding`.
    pub parts: &'a [(&'a str, &'a [u8])],
}

/// An outside event, such as an approval or a password that was entered.
pub struct Event<'a> {
    /// The application that runs the saga.
    pub app: &'a str,
    pub saga_id: &'a str,
    /// The event's type, as a step's `wait` names it.
    pub kind: &'a str,
    pub encoding: Encoding,
    pub payload: &'a [u8],
}

impl Transaction {
    /// Puts the starts, cancels and events that are sent from now on in this trace. For a [`Step`](crate::Step)
    /// it is its command's already.
    pub fn set_trace(&mut self, trace: Option<TraceParent>) {
        self.trace = trace;
    }

    /// Starts a saga if, and only if, this transaction commits. Kafka need not be up.
    pub fn start_saga(&mut self, start: &Start<'_>) -> Result<()> {
        let envelope = Envelope {
            encoding: start.encoding,
            kind: kinds::START_SAGA.into(),
            saga_id: start.saga_id.into(),
            saga: Some(start.saga.into()),
            payload: join_parts(start.encoding, start.parts).into(),
            ..Envelope::default()
        };
        self.publish(topics::requests(start.app), envelope, self.trace)
    }

    /// Asks for a saga to be cancelled if, and only if, this transaction commits. Past its pivot the saga
    /// refuses, with a `CancelRefused` event on its outcome topic.
    pub fn cancel_saga(&mut self, app: &str, saga_id: &str, reason: &str) -> Result<()> {
        let envelope = Envelope {
            kind: kinds::CANCEL_SAGA.into(),
            saga_id: saga_id.into(),
            reason: Some(reason.into()),
            ..Envelope::default()
        };
        self.publish(topics::requests(app), envelope, self.trace)
    }

    /// Sends a saga an event that it waits for if, and only if, this transaction commits.
    pub fn send_event(&mut self, event: &Event<'_>) -> Result<()> {
        let envelope = Envelope {
            encoding: event.encoding,
            kind: event.kind.into(),
            saga_id: event.saga_id.into(),
            payload: event.payload.into(),
            ..Envelope::default()
        };
        self.publish(topics::requests(event.app), envelope, self.trace)
    }

    /// Gives `envelope` its id and time. What Kafka would refuse is refused here, where it holds up
    /// nothing else.
    pub(crate) fn publish(
        &mut self,
        topic: String,
        mut envelope: Envelope<'_>,
        trace: Option<TraceParent>,
    ) -> Result<()> {
        check_topic(&topic)?;
        envelope.message_id = Uuid::now_v7().to_string().into();
        envelope.occurred_at = Some(Timestamp::now());
        envelope.check_ids().map_err(Error::failed)?;
        let value = envelope.encode();
        let bytes = envelope.saga_id.len() + value.len();
        if bytes > MAX_RECORD_BYTES {
            let kind = envelope.kind;
            return Err(Error::failed(format!("{kind} has {bytes} bytes; the limit is {MAX_RECORD_BYTES}")));
        }
        let key = Some(envelope.saga_id.into_owned());
        self.outgoing.push(Outgoing { topic, key, encoding: envelope.encoding, trace, value });
        Ok(())
    }

    pub(crate) fn publish_dead_letter(&mut self, service: &str, letter: &DeadLetter) {
        let (topic, key) = (topics::dead_letters(service), letter.saga_id.clone());
        self.outgoing.push(Outgoing {
            topic,
            key,
            encoding: Encoding::Json,
            trace: None,
            value: letter.encode(),
        });
    }
}

pub(crate) fn check_topic(topic: &str) -> Result<()> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if (1..=249).contains(&topic.len()) && topic.bytes().all(legal) {
        return Ok(());
    }
    Err(Error::failed(format!("{topic:?} can't be a topic: use up to 249 letters, digits, `.`, `_` and `-`")))
}

/// Queues one insert for all of the transaction's messages, which keeps their order.
pub(crate) fn write(tx: &mut Transaction) {
    let (topics, keys, content_types, traces, values): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = tx
        .outgoing
        .drain(..)
        .map(|Outgoing { topic, key, encoding, trace, value }| {
            (topic, key, encoding.content_type(), trace.map(|trace| trace.to_string()), value)
        })
        .collect();
    tx.queue(
        "INSERT INTO sagastream.outbox (topic, key, content_type, traceparent, value)
         SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::bytea[])",
        [Box::new(topics), Box::new(keys), Box::new(content_types), Box::new(traces), Box::new(values)],
    );
}
