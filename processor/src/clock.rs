//! Lets timers fire, once their task has read the messages that were already waiting.
//!
//! A deadline must not pass on a reply that is sitting in Kafka, nor while Kafka is out of reach. So
//! when one is due, this thread asks where the task's inputs end, and the fetcher tells the task when
//! it has got there.

use crate::board::Barrier;
use crate::inbox::CaughtUp;
use crate::instance::Instance;
use crate::kafka::Bound;
use crate::{Error, Machine};

use sagastream_proto::Timestamp;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(100);

pub(crate) fn run<M: Machine>(instance: &Instance<M>) -> Result<(), Error> {
    let (mut brokers_back_at, mut brokers_away) = (Timestamp::default(), false);
    while instance.board.rest(TICK) {
        let as_of = Timestamp::now();
        let overdue = instance.board.tick(as_of);
        if overdue.is_empty() {
            continue;
        }
        let inputs = overdue.iter().flat_map(|route| route.inputs.iter());
        let partitions = inputs.map(|input| (input.topic.as_str(), input.partition));
        let ends = match instance.bounds.of(partitions, Bound::End) {
            Ok(ends) => ends,
            Err(error) => {
                if !std::mem::replace(&mut brokers_away, true) {
                    tracing::warn!(%error, "no deadline passes until Kafka says where the input topics end");
                }
                continue;
            }
        };
        if std::mem::take(&mut brokers_away) {
            brokers_back_at = Timestamp::now();
        }
        let mut ends = ends.into_iter();
        for route in overdue {
            let ends = ends.by_ref().take(route.inputs.len()).collect();
            instance.board.set_barrier(Barrier {
                ticket: route.ticket,
                ends,
                caught_up: CaughtUp { as_of, brokers_back_at },
            });
        }
    }
    Ok(())
}
