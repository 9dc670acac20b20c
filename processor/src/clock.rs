//! Lets timers fire, once their task has read the messages that were already waiting.
//!
//! A deadline must not pass on a reply that is sitting in Kafka, nor while Kafka is out of reach. So
//! when one is due, this thread asks where the task's inputs end, and the fetcher tells the task when
//! it has got there.

use crate::board::{Barrier, Board};
use crate::inbox::CaughtUp;
use crate::instance::Instance;
use crate::log::{Bound, Log};
use crate::{Error, Machine};
use sagastream_proto::Timestamp;
use std::collections::BTreeSet;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Clock {
    /// The tasks for whose inputs Kafka did not answer when last asked.
    cut_off: BTreeSet<u32>,
}

pub(crate) fn run<M: Machine>(instance: &Instance<M>) -> Result<(), Error> {
    let (mut clock, mut reader) = (Clock::default(), instance.reader());
    while instance.board.rest(TICK) {
        clock.tick(&instance.board, &mut reader, &Timestamp::now);
    }
    Ok(())
}

impl Clock {
    pub(crate) fn tick<M: Machine>(
        &mut self,
        board: &Board<M>,
        log: &mut impl Log,
        now: &dyn Fn() -> Timestamp,
    ) {
        let as_of = now();
        let overdue = board.tick(as_of);
        if overdue.is_empty() {
            return;
        }
        let inputs = overdue.iter().flat_map(|route| route.inputs.iter());
        let partitions: Vec<_> = inputs.map(|input| (input.topic.as_str(), input.partition)).collect();
        let mut answers = log.bounds(&partitions, Bound::End);
        for route in &overdue {
            let task = route.ticket.task;
            match answers.drain(..route.inputs.len()).collect() {
                Ok(ends) => {
                    let brokers_back_at =
                        if self.cut_off.remove(&task) { now() } else { Timestamp::default() };
                    let caught_up = CaughtUp { as_of, brokers_back_at };
                    board.set_barrier(Barrier { ticket: route.ticket, ends, caught_up });
                }
                Err(doubt) => {
                    if self.cut_off.insert(task) && self.cut_off.len() == 1 {
                        tracing::warn!(task, %doubt, "no deadline passes until Kafka says where a task's inputs end");
                    }
                }
            }
        }
    }
}
