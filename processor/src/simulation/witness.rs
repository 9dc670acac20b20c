//! The order saga, with a note of everything that it is given.
//!
//! A note goes into the transaction of its effects. So the committed notes are the history that counts.

use super::TASKS;
use crate::outputs::Address;
use crate::program::Program;
use crate::{Input, Machine, Outputs, Sagas, format};
use sagastream_proto::Timestamp;
use sagastream_topology::{self as topology, Definition, Gates, Rejection, Saga};
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

pub(super) const NOTES: &str = "notes";

/// Its sagas are forgotten after an hour, so that runs have tombstones.
pub(super) static PROGRAM: LazyLock<Arc<Program<Witness>>> = LazyLock::new(|| {
    let file = format!("retention = \"1h\"\n{}", include_str!("../../../topology/sagas/order.toml"));
    let machine = topology::Machine::new("app", vec![Definition::from_toml("order.toml", &file).unwrap()]);
    Arc::new(Program::offline(Witness(Sagas::new("app", machine.unwrap())), TASKS))
});

pub(super) struct Witness(Sagas);

#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    pub cause: Cause,
    /// Hashes of the saga's state.
    pub before: Option<u64>,
    pub after: Option<u64>,
    pub has_started: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Cause {
    /// Every message of a run has a number of its own for an id.
    Message(u32),
    Deadline(Option<Timestamp>),
    Admitted,
}

impl Machine for Witness {
    type State = Saga;
    type Queues = Gates;
    type Rejection = Rejection;

    fn apply(
        &self,
        gates: &mut Gates,
        key: &str,
        state: &mut Option<Saga>,
        input: Input<'_>,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<bool, Rejection> {
        let cause = match input {
            Input::Message { envelope, .. } => Cause::Message(envelope.message_id.parse().unwrap()),
            Input::Deadline { .. } => Cause::Deadline(state.as_ref().and_then(Saga::deadline)),
            Input::Admitted => Cause::Admitted,
        };
        let hash = |saga: &Saga| foldhash::quality::FixedState::default().hash_one(saga);
        let before = state.as_ref().map(hash);
        let result = self.0.apply(gates, key, state, input, now, outputs);
        let has_started = state.as_ref().is_some_and(Saga::has_started);
        let note = Note { cause, before, after: state.as_ref().map(hash), has_started };
        let address = Address { partition: Some(0), ..Address::default() };
        outputs.write(NOTES, key.as_bytes(), address, |value| format::encode(&note, value));
        result
    }

    fn definitions(&self) -> Vec<(String, Vec<u8>)> {
        self.0.definitions()
    }

    fn with_stored(&self, definitions: &[Vec<u8>]) -> Result<Self, String> {
        self.0.with_stored(definitions).map(Self)
    }

    fn input_topics(&self) -> Vec<String> {
        self.0.input_topics()
    }

    fn output_topics(&self) -> Vec<String> {
        self.0.output_topics()
    }

    fn counters(&self) -> Vec<&'static str> {
        self.0.counters()
    }

    fn deadline(state: &Saga) -> Option<Timestamp> {
        Sagas::deadline(state)
    }

    fn listing(state: &Saga) -> Option<crate::Listing> {
        Sagas::listing(state)
    }

    fn is_over(class: u128) -> bool {
        Sagas::is_over(class)
    }

    fn is_queued(state: &Saga) -> bool {
        Sagas::is_queued(state)
    }

    fn recall(&self, gates: &mut Gates, key: &str, state: &Saga, now: Timestamp) {
        self.0.recall(gates, key, state, now);
    }

    fn next_admitted(gates: &mut Gates, now: Timestamp) -> Option<String> {
        Sagas::next_admitted(gates, now)
    }

    fn has_admissions(gates: &Gates, now: Timestamp) -> bool {
        Sagas::has_admissions(gates, now)
    }
}
