//! Stands in for the processor: it keeps the sagas, their timers and the gates, and logs what is sent.

use super::Message;
use crate::{Applied, Definition, Effects, Gates, Input, Machine, Rejection, Saga, Tally};
use sagastream_proto::{Envelope, Timestamp, topics};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// 2027-01-02T10:00:00Z.
const FIRST_INSTANT_MS: u64 = 1_798_884_000_000;

pub(super) struct World {
    pub app: String,
    pub machine: Machine,
    pub now: Timestamp,
    pub log: Log,
    pub observers: Vec<Observer>,
    /// Every version that has been deployed, in its stored form.
    versions: BTreeSet<Vec<u8>>,
    sagas: BTreeMap<String, Saga>,
    timers: BTreeSet<(Timestamp, String)>,
    gates: Gates,
    resumed_at: Timestamp,
    message_ids: u64,
}

type Observer = Box<dyn Fn(&Saga)>;

#[derive(Default)]
pub(super) struct Log {
    pub tallies: Vec<usize>,
    messages: Vec<Message>,
    /// How many of the messages have been taken.
    taken: usize,
    by_saga: BTreeMap<String, Sent>,
}

#[derive(Default)]
struct Sent {
    /// Places in the log.
    places: Vec<usize>,
    /// How many of them the test has expected.
    heard: usize,
}

impl Effects for Log {
    fn send(&mut self, topic: &str, envelope: &Envelope<'_>) {
        let bytes = envelope.encode();
        let envelope = Envelope::decode(envelope.encoding, &bytes).expect("what is sent can be read");
        self.by_saga.entry(envelope.saga_id.to_string()).or_default().places.push(self.messages.len());
        self.messages.push(Message { topic: topic.into(), envelope: envelope.into_owned() });
    }

    fn tally(&mut self, tally: Tally) {
        self.tallies[tally as usize] += 1;
    }
}

impl Log {
    pub(super) fn sent_by(&self, saga_id: &str) -> impl DoubleEndedIterator<Item = &Message> {
        self.by_saga.get(saga_id).into_iter().flat_map(|sent| &sent.places).map(|&at| &self.messages[at])
    }

    /// The types that the saga has sent since this was last asked.
    pub(super) fn hear(&mut self, saga_id: &str) -> Vec<String> {
        let Some(sent) = self.by_saga.get_mut(saga_id) else { return Vec::new() };
        let heard = std::mem::replace(&mut sent.heard, sent.places.len());
        sent.places[heard..].iter().map(|&at| self.messages[at].envelope.kind.to_string()).collect()
    }
}

impl World {
    pub(super) fn new(app: &str, machine: Machine) -> Self {
        let now = Timestamp::from_millis(FIRST_INSTANT_MS);
        Self {
            app: app.into(),
            versions: machine.definitions().map(Definition::stored).collect(),
            machine,
            now,
            log: Log { tallies: vec![0; Tally::ALL.len()], ..Log::default() },
            observers: Vec::new(),
            sagas: BTreeMap::new(),
            timers: BTreeSet::new(),
            gates: Gates::default(),
            resumed_at: now,
            message_ids: 0,
        }
    }

    pub(super) fn saga(&self, saga_id: &str) -> Option<&Saga> {
        self.sagas.get(saga_id)
    }

    /// The version that a saga runs on.
    pub(super) fn definition_of(&self, saga: &Saga) -> Option<Definition> {
        self.stored_versions().find(|definition| definition.version() == saga.version())
    }

    fn stored_versions(&self) -> impl Iterator<Item = Definition> {
        self.versions.iter().map(|bytes| Definition::from_stored(bytes).expect("what is stored can be read"))
    }

    pub(super) fn next_message_id(&mut self) -> String {
        self.message_ids += 1;
        format!("message-{}", self.message_ids)
    }

    pub(super) fn take_sent(&mut self) -> Vec<Message> {
        let taken = std::mem::replace(&mut self.log.taken, self.log.messages.len());
        self.log.messages[taken..].to_vec()
    }

    pub(super) fn deliver(&mut self, Message { topic, envelope }: &Message) -> Result<Applied, Rejection> {
        let bytes = envelope.encode();
        let envelope = &Envelope::decode(envelope.encoding, &bytes).map_err(Rejection::InvalidId)?;
        let input = if *topic == topics::requests(&self.app) {
            Input::Request(envelope)
        } else if *topic == topics::operations(&self.app) {
            Input::Operation(envelope)
        } else {
            Input::Reply { topic, envelope }
        };
        let applied = self.apply(&envelope.saga_id, input);
        self.admit();
        applied
    }

    pub(super) fn wait(&mut self, time: Duration) {
        let until = self.now + time;
        while let Some((due, saga_id)) = self.timers.first().filter(|(due, _)| *due <= until).cloned() {
            self.now = self.now.max(due);
            let input = Input::Deadline { resumed_at: self.resumed_at };
            let _ = self.apply(&saga_id, input).expect("a deadline is never rejected");
            let next = self.saga(&saga_id).and_then(Saga::deadline);
            assert!(next.is_none_or(|next| next > self.now), "{saga_id} is still due after its deadline");
            self.admit();
        }
        self.now = until;
        self.admit();
    }

    pub(super) fn away(&mut self, time: Duration) {
        self.now = self.now + time;
        self.resumed_at = self.now;
        self.gates = Gates::default();
        for (saga_id, saga) in self.sagas.iter().filter(|(_, saga)| saga.is_gated()) {
            self.machine.recall(&mut self.gates, saga_id, saga, self.now);
        }
        self.wait(Duration::ZERO);
    }

    pub(super) fn deploy(&mut self, machine: &Machine) {
        self.versions.extend(machine.definitions().map(Definition::stored));
        self.machine = machine.with_stored(self.stored_versions().collect());
    }

    fn admit(&mut self) {
        while let Some(saga_id) = self.gates.next_admitted(self.now).map(|id| id.as_ref().to_owned()) {
            let _ = self.apply(&saga_id, Input::Admitted).expect("an admission is never rejected");
        }
    }

    fn apply(&mut self, saga_id: &str, input: Input<'_>) -> Result<Applied, Rejection> {
        let mut saga = self.sagas.get(saga_id).cloned();
        let logged = self.log.messages.len();
        let result = self.machine.apply(&mut self.gates, saga_id, &mut saga, input, self.now, &mut self.log);
        if matches!(result, Ok(Applied::Changed)) {
            self.store(saga_id, saga);
        } else {
            assert_eq!(saga.as_ref(), self.sagas.get(saga_id), "the saga changed, though it was {result:?}");
            assert!(result.is_ok() || self.log.messages.len() == logged, "a rejection sent a message");
        }
        result
    }

    fn store(&mut self, saga_id: &str, saga: Option<Saga>) {
        if let Some(due) = self.sagas.remove(saga_id).and_then(|before| before.deadline()) {
            self.timers.remove(&(due, saga_id.into()));
        }
        let Some(saga) = saga else { return };
        self.observers.iter().for_each(|observer| observer(&saga));
        self.timers.extend(saga.deadline().map(|due| (due, saga_id.into())));
        self.sagas.insert(saga_id.into(), saga);
    }
}
