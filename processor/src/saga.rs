//! The saga machine, as a machine that the processor can run. This is all that it knows of sagas.

use crate::{Input, Machine, Outputs};
use sagastream_proto::{Envelope, Timestamp, topics};
use sagastream_topology::{self as topology, Applied, Description, Effects, Rejection, Saga, Tally};

pub struct Sagas {
    requests: String,
    machine: topology::Machine,
}

impl Sagas {
    pub fn new(app: &str, machine: topology::Machine) -> Self {
        Self { requests: topics::requests(app), machine }
    }

    pub fn describe(&self, saga_id: &str, saga: &Saga) -> Description {
        self.machine.describe(saga_id, saga)
    }
}

impl Machine for Sagas {
    type State = Saga;
    type Rejection = Rejection;

    fn input_topics(&self) -> Vec<String> {
        [vec![self.requests.clone()], self.machine.reply_topics()].concat()
    }

    fn output_topics(&self) -> Vec<String> {
        self.machine.output_topics()
    }

    fn counters(&self) -> Vec<&'static str> {
        Tally::ALL.iter().map(|tally| tally.name()).collect()
    }

    fn apply(
        &self,
        key: &str,
        state: &mut Option<Saga>,
        input: Input<'_>,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<bool, Rejection> {
        let input = match input {
            Input::Message { topic, envelope } if topic == self.requests => {
                topology::Input::Request(envelope)
            }
            Input::Message { topic, envelope } => topology::Input::Reply { topic, envelope },
            Input::Deadline { resumed_at } => topology::Input::Deadline { resumed_at },
        };
        Ok(matches!(self.machine.apply(key, state, input, now, outputs)?, Applied::Changed))
    }

    fn deadline(state: &Saga) -> Option<Timestamp> {
        state.deadline()
    }
}

impl Effects for Outputs {
    fn send(&mut self, topic: &str, envelope: &Envelope<'_>) {
        Outputs::send(self, topic, envelope);
    }

    fn tally(&mut self, tally: Tally) {
        self.count(tally as usize);
    }
}
