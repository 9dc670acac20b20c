//! Talks to one saga, with a clock that the test moves.
//!
//! Every output goes through its wire form and every state through its stored form, and the machine's
//! standing promises are checked after each.

use sagastream_proto::{Envelope, Timestamp};
use sagastream_topology::{
    Applied, Definition, Description, Effects, Input, Machine, Rejection, Saga, Status, Tally,
};
use std::time::Duration;

pub(crate) const ORDER: &str = include_str!("../../sagas/order.toml");
pub(crate) const TRIP: &str = include_str!("trip.toml");
pub(crate) const STOCK: &str = r#"{ "items": [{"sku": "A", "qty": 2}] }"#;
pub(crate) const PAYMENT: &str = r#"{"amount":12345678901234567890.10}"#;
const MAX_RECORD_BYTES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub topic: String,
    pub envelope: Envelope<'static>,
}

impl Record {
    /// A reply to this command.
    pub(crate) fn answer(&self, kind: &str) -> Self {
        let envelope = Envelope {
            message_id: format!("reply-to-{}", self.envelope.message_id).into(),
            kind: kind.to_owned().into(),
            saga_id: self.envelope.saga_id.clone(),
            causation_id: Some(self.envelope.message_id.clone()),
            ..Envelope::default()
        };
        Self { topic: self.envelope.reply_to.as_deref().expect("a command has replyTo").into(), envelope }
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Envelope<'static>)) -> Self {
        change(&mut self.envelope);
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Log {
    pub records: Vec<Record>,
    tallies: Vec<Tally>,
}

impl Effects for Log {
    fn send(&mut self, topic: &str, envelope: &Envelope<'_>) {
        let bytes = envelope.encode();
        assert!(bytes.len() < MAX_RECORD_BYTES);
        let envelope = Envelope::decode(envelope.encoding, &bytes).unwrap().into_owned();
        self.records.push(Record { topic: topic.into(), envelope });
    }

    fn tally(&mut self, tally: Tally) {
        assert_eq!(Tally::ALL[tally as usize], tally);
        self.tallies.push(tally);
    }
}

pub(crate) fn machine(app: &str, text: &str) -> Machine {
    Machine::new(app, vec![Definition::from_toml("saga.toml", text).unwrap()]).unwrap()
}

pub(crate) struct Conversation {
    pub machine: Machine,
    pub start: Envelope<'static>,
    pub saga: Option<Saga>,
    pub now: Timestamp,
    pub log: Log,
    resumed_at: Timestamp,
    /// How many of the log's records the test has expected.
    heard: usize,
}

impl Conversation {
    /// Before its start.
    pub(crate) fn new(text: &str, payload: &str) -> Self {
        let machine = machine("shop", text);
        let start = Envelope {
            message_id: "start-1".into(),
            kind: "StartSaga".into(),
            saga_id: "saga-1".into(),
            saga: machine.definitions().next().map(|definition| definition.name().to_owned().into()),
            payload: payload.as_bytes().to_vec().into(),
            ..Envelope::default()
        };
        let now = "2027-01-02T10:00:00Z".parse().unwrap();
        Self { machine, start, saga: None, now, log: Log::default(), resumed_at: now, heard: 0 }
    }

    pub(crate) fn unstarted_order() -> Self {
        Self::new(ORDER, &format!(r#"{{"order":{{"orderId":1}},"stock":{STOCK},"payment":{PAYMENT}}}"#))
    }

    pub(crate) fn order() -> Self {
        Self::unstarted_order().started()
    }

    pub(crate) fn trip() -> Self {
        Self::new(TRIP, r#"{"outbound":"SGN","inbound":"HAN","price":9}"#).started()
    }

    pub(crate) fn started(mut self) -> Self {
        assert_eq!(self.request().unwrap(), Applied::Changed);
        self
    }

    fn apply(&mut self, input: Input<'_>) -> Result<Applied, Rejection> {
        let before = (self.saga.clone(), self.log.clone());
        let result = self.machine.apply(&mut Default::default(), &self.start.saga_id, &mut self.saga, input, self.now, &mut self.log);
        match result {
            Err(_) => assert_eq!((&self.saga, &self.log), (&before.0, &before.1)),
            Ok(Applied::Unchanged) => {
                assert_eq!((&self.saga, &self.log.records), (&before.0, &before.1.records))
            }
            Ok(Applied::Changed) => {}
        }
        if let Some(saga) = &self.saga {
            assert!(saga.deadline().is_some() || saga.status() == Status::Parked);
            let stored = self.stored();
            assert!(stored.len() < MAX_RECORD_BYTES);
            let (read, _): (Saga, _) =
                bincode::serde::decode_from_slice(&stored, bincode::config::standard()).unwrap();
            assert_eq!(&read, saga);
        }
        result
    }

    pub(crate) fn stored(&self) -> Vec<u8> {
        bincode::serde::encode_to_vec(self.saga.as_ref().unwrap(), bincode::config::standard()).unwrap()
    }

    /// Sends `self.start`.
    pub(crate) fn request(&mut self) -> Result<Applied, Rejection> {
        let start = self.start.clone();
        self.apply(Input::Request(&start))
    }

    pub(crate) fn deliver(&mut self, reply: &Record) -> Result<Applied, Rejection> {
        self.apply(Input::Reply { topic: &reply.topic, envelope: &reply.envelope })
    }

    /// Answers the latest command.
    pub(crate) fn reply(&mut self, kind: &str) -> &mut Self {
        let mut commands = self.log.records.iter().filter(|record| record.envelope.intent.is_some());
        let reply = commands.next_back().unwrap().answer(kind);
        assert_eq!(self.deliver(&reply).unwrap(), Applied::Changed);
        self
    }

    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.saga.as_ref().and_then(Saga::deadline)
    }

    pub(crate) fn fire(&mut self) -> Applied {
        let applied = self.apply(Input::Deadline { resumed_at: self.resumed_at }).unwrap();
        assert!(self.deadline().is_none_or(|deadline| deadline > self.now));
        applied
    }

    /// Lets time pass, and fires each deadline as it comes.
    pub(crate) fn wait(&mut self, seconds: u64) -> &mut Self {
        let until = self.now + Duration::from_secs(seconds);
        while let Some(deadline) = self.deadline().filter(|&deadline| deadline <= until) {
            self.now = self.now.max(deadline);
            assert_eq!(self.fire(), Applied::Changed);
        }
        self.now = until;
        self
    }

    /// Lets time pass with no processor, which then comes back.
    pub(crate) fn away(&mut self, seconds: u64) -> &mut Self {
        self.now = self.now + Duration::from_secs(seconds);
        self.resumed_at = self.now;
        self.wait(0)
    }

    /// Exactly these types have been sent since the last expectation.
    #[track_caller]
    pub(crate) fn sends(&mut self, kinds: &[&str]) -> &mut Self {
        let sent: Vec<_> =
            self.log.records[self.heard..].iter().map(|record| &*record.envelope.kind).collect();
        assert_eq!(sent, kinds);
        self.heard = self.log.records.len();
        self
    }

    #[track_caller]
    pub(crate) fn is(&mut self, status: Status, state: &str) -> &mut Self {
        let description = self.describe();
        assert_eq!((description.status, description.state.as_deref()), (status, Some(state)));
        self
    }

    /// The history's latest entry.
    #[track_caller]
    pub(crate) fn notes(&mut self, event: &str) -> &mut Self {
        assert_eq!(self.describe().history.last().unwrap().event, event);
        self
    }

    #[track_caller]
    pub(crate) fn counts(&mut self, tally: Tally, times: usize) -> &mut Self {
        assert_eq!(self.log.tallies.iter().filter(|&&other| other == tally).count(), times, "{tally:?}");
        self
    }

    pub(crate) fn last(&self) -> Record {
        self.log.records.last().unwrap().clone()
    }

    pub(crate) fn describe(&self) -> Description {
        self.machine.describe(&self.start.saga_id, self.saga.as_ref().unwrap())
    }

    pub(crate) fn states(&self) -> Vec<String> {
        self.describe().history.into_iter().map(|entry| entry.state).collect()
    }
}
