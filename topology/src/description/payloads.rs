//! The data that a saga holds.

use crate::Saga;
use crate::payload::Selection;
use crate::plan::Plan;
use sagastream_proto::Encoding;

/// Only what a later message needs is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holdings {
    /// Of the start.
    pub encoding: Encoding,
    /// Of the start's payload. The whole of it is named `payload`.
    pub parts: Vec<Held>,
    /// By step.
    pub results: Vec<Held>,
    /// Not yet used, by type.
    pub events: Vec<Held>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    pub name: String,
    pub encoding: Encoding,
    pub bytes: Vec<u8>,
}

impl Holdings {
    pub(crate) fn new(saga: &Saga, plan: &Plan) -> Self {
        let held =
            |name: &str, encoding, bytes: &[u8]| Held { name: name.into(), encoding, bytes: bytes.into() };
        let encoding = saga.payload.encoding;
        let parts = plan.selections.iter().enumerate().filter_map(|(slot, selection)| {
            let name = match selection {
                Selection::Whole => "payload",
                Selection::Part(name) | Selection::OptionalPart(name) => name,
            };
            Some(held(name, encoding, saga.payload.get(slot)?))
        });
        let results = plan.all_steps().filter_map(|step| {
            saga.inbox
                .result(step)
                .map(|body| held(&plan.definition.step(step).name, body.encoding, &body.bytes))
        });
        let events =
            saga.inbox.events().iter().map(|kept| held(&kept.kind, kept.body.encoding, &kept.body.bytes));
        Self { encoding, parts: parts.collect(), results: results.collect(), events: events.collect() }
    }
}
