//! The saga machine, as a machine that the processor can run. This is all that it knows of sagas.

use crate::outputs::Address;
use crate::traces::TracedTurn;
use crate::{Input, Listing, Machine, Outputs};
use sagastream_proto::{Envelope, Timestamp, topics};
use sagastream_topology::{
    self as topology, AlertKind, Applied, Definition, Description, Effects, Gates, Rejection, Saga, Standing,
    Tally,
};
use std::time::Duration;

pub struct Sagas {
    requests: String,
    operations: String,
    alerts: String,
    machine: topology::Machine,
}

impl Sagas {
    pub fn new(app: &str, machine: topology::Machine) -> Self {
        Self {
            requests: topics::requests(app),
            operations: topics::operations(app),
            alerts: topics::alerts(app),
            machine,
        }
    }

    pub fn machine(&self) -> &topology::Machine {
        &self.machine
    }

    pub fn describe(&self, saga_id: &str, saga: &Saga) -> Description {
        self.machine.describe(saga_id, saga)
    }

    /// The alert commits with the change that it tells of, or not at all.
    #[cold]
    fn raise(&self, kind: AlertKind, saga_id: &str, saga: &Saga, now: Timestamp, outputs: &mut Outputs) {
        let Some(alert) = self.machine.alert(kind, saga_id, saga, now) else { return };
        outputs.write(&self.alerts, saga_id.as_bytes(), Address::default(), |value| {
            serde_json::to_writer(value, &alert).expect("an alert has only text and numbers")
        });
    }
}

/// How often the transaction has tallied each kind of alert.
fn alarms(outputs: &Outputs) -> [(AlertKind, u64); AlertKind::ALL.len()] {
    AlertKind::ALL.map(|(kind, tally)| (kind, outputs.counts().get(tally as usize).copied().unwrap_or(0)))
}

impl Machine for Sagas {
    type State = Saga;
    type Queues = Gates;
    type Rejection = Rejection;

    fn definitions(&self) -> Vec<(String, Vec<u8>)> {
        let keyed = |definition: &Definition| {
            (format!("{}/{}", definition.name(), definition.version()), definition.stored())
        };
        self.machine.definitions().map(keyed).collect()
    }

    fn with_stored(&self, definitions: &[Vec<u8>]) -> Result<Self, String> {
        let stored: Result<_, _> = definitions.iter().map(|bytes| Definition::from_stored(bytes)).collect();
        let machine = self.machine.with_stored(stored.map_err(|error| error.to_string())?);
        Ok(Self {
            requests: self.requests.clone(),
            operations: self.operations.clone(),
            alerts: self.alerts.clone(),
            machine,
        })
    }

    fn input_topics(&self) -> Vec<String> {
        [vec![self.requests.clone(), self.operations.clone()], self.machine.reply_topics()].concat()
    }

    fn is_quiet(&self, topic: &str) -> bool {
        topic == self.operations || topic == self.alerts
    }

    fn output_topics(&self) -> Vec<String> {
        [self.machine.output_topics(), vec![self.alerts.clone()]].concat()
    }

    fn counters(&self) -> Vec<&'static str> {
        Tally::ALL.iter().map(|tally| tally.name()).collect()
    }

    fn apply(
        &self,
        gates: &mut Gates,
        key: &str,
        state: &mut Option<Saga>,
        input: Input<'_>,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<bool, Rejection> {
        let traced = TracedTurn::begin(state.as_ref(), &input, outputs);
        let input = match input {
            Input::Message { topic, envelope, .. } if topic == self.requests => {
                topology::Input::Request(envelope)
            }
            Input::Message { topic, envelope, .. } if topic == self.operations => {
                topology::Input::Operation(envelope)
            }
            Input::Admitted => topology::Input::Admitted,
            Input::Message { topic, envelope, .. } => topology::Input::Reply { topic, envelope },
            Input::Deadline { resumed_at } => topology::Input::Deadline { resumed_at },
        };
        let before = alarms(outputs);
        let applied = self.machine.apply(gates, key, state, input, now, outputs);
        if let Some(traced) = traced {
            traced.finish(key, state.as_mut(), applied.as_ref().err(), outputs);
        }
        let applied = applied?;
        let raised = before.into_iter().zip(alarms(outputs)).find(|(before, after)| before != after);
        if let (Some(((kind, _), _)), Some(saga)) = (raised, state) {
            self.raise(kind, key, saga, now, outputs);
        }
        Ok(applied == Applied::Changed)
    }

    fn deadline(state: &Saga) -> Option<Timestamp> {
        state.deadline()
    }

    fn listing(state: &Saga) -> Option<Listing> {
        Some(Listing { class: state.standing()?.to_number(), started_at: state.started_at() })
    }

    fn is_over(class: u128) -> bool {
        Standing::from_number(class).is_some_and(Standing::is_over)
    }

    fn is_queued(state: &Saga) -> bool {
        state.is_gated()
    }

    fn recall(&self, gates: &mut Gates, key: &str, state: &Saga, now: Timestamp) {
        self.machine.recall(gates, key, state, now);
    }

    fn next_admitted(gates: &mut Gates, now: Timestamp) -> Option<String> {
        gates.next_admitted(now).map(|key| key.as_ref().to_owned())
    }

    fn has_admissions(gates: &Gates, now: Timestamp) -> bool {
        gates.has_admissions(now)
    }
}

impl Effects for Outputs {
    fn send(&mut self, topic: &str, envelope: &Envelope<'_>) {
        Outputs::send(self, topic, envelope);
    }

    fn tally(&mut self, tally: Tally) {
        self.count(tally as usize);
    }

    fn time(&mut self, saga: &str, step: Option<&str>, took: Duration) {
        Outputs::time(self, saga, step, took);
    }
}
