//! What a saga keeps of the messages that came after its start: results, and events not yet used.

use crate::history::cut_reason;
use sagastream_proto::{Encoding, Envelope};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// How many requests a saga knows again by their `messageId`.
const MAX_REMEMBERED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Inbox {
    /// By step, in order, and only those that a command will carry.
    results: Vec<(u8, Body)>,
    /// In order of arrival.
    events: Vec<KeptEvent>,
    /// Hashes of the ids of the latest requests that would do harm if they were taken twice.
    remembered: Vec<u64>,
}

/// A message's payload.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Body {
    pub encoding: Encoding,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct KeptEvent {
    pub kind: Box<str>,
    pub reason: Box<str>,
    pub body: Body,
}

impl Body {
    pub(crate) fn of(message: &Envelope<'_>) -> Self {
        Self { encoding: message.encoding, bytes: message.payload.to_vec() }
    }
}

/// The most that a payload takes up in a command, where it may be written in base64.
pub(crate) fn weight(payload: &[u8]) -> usize {
    payload.len().div_ceil(3) * 4
}

impl Inbox {
    pub(crate) fn weight(&self) -> usize {
        let results = self.results.iter().map(|(_, body)| weight(&body.bytes));
        let events = self.events.iter().map(|event| weight(&event.body.bytes) + event.reason.len());
        results.chain(events).sum()
    }

    pub(crate) fn result(&self, step: u8) -> Option<&Body> {
        self.results.iter().find(|(other, _)| *other == step).map(|(_, body)| body)
    }

    pub(crate) fn set_result(&mut self, step: u8, body: Option<Body>) {
        self.results.retain(|(other, _)| *other != step);
        if let Some(body) = body {
            self.results.insert(self.results.partition_point(|(other, _)| *other < step), (step, body));
        }
    }

    pub(crate) fn events(&self) -> &[KeptEvent] {
        &self.events
    }

    pub(crate) fn keep_event(&mut self, event: &Envelope<'_>) {
        self.remember(event);
        self.events.push(KeptEvent {
            kind: (*event.kind).into(),
            reason: cut_reason(event),
            body: Body::of(event),
        });
    }

    /// Removes the oldest event whose type is `wanted`.
    pub(crate) fn take_event(&mut self, wanted: impl Fn(&str) -> bool) -> Option<KeptEvent> {
        let oldest = self.events.iter().position(|event| wanted(&event.kind))?;
        Some(self.events.remove(oldest))
    }

    pub(crate) fn drop_events(&mut self) {
        self.events.clear();
    }

    pub(crate) fn remembers(&self, request: &Envelope<'_>) -> bool {
        self.remembered.contains(&xxh3_64(request.message_id.as_bytes()))
    }

    pub(crate) fn forget_requests(&mut self) {
        self.remembered.clear();
    }

    pub(crate) fn remember(&mut self, request: &Envelope<'_>) {
        if self.remembered.len() == MAX_REMEMBERED {
            self.remembered.remove(0);
        }
        self.remembered.push(xxh3_64(request.message_id.as_bytes()));
    }
}
