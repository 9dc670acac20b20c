//! Where partitions begin and end.

use super::partition_list;
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use sagastream_transport::{KafkaSettings, Quiet};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(crate) enum Bound {
    Beginning,
    /// The high watermark, which lies beyond any transaction that is still open.
    End,
}

/// A client that never fetches, so that its questions wait behind no long poll.
pub(crate) struct Bounds(BaseConsumer<Quiet>);

impl Bounds {
    pub(crate) fn connect(kafka: &KafkaSettings) -> KafkaResult<Self> {
        // A `read_committed` client would be told the last stable offset for the end.
        kafka.client().set("isolation.level", "read_uncommitted").create_with_context(Quiet).map(Self)
    }

    /// One offset for each of `partitions`, in their order.
    pub(crate) fn of<'a>(
        &self,
        partitions: impl Iterator<Item = (&'a str, i32)>,
        bound: Bound,
    ) -> KafkaResult<Vec<i64>> {
        // Nothing else takes this client's errors off its queue.
        while self.0.poll(Duration::ZERO).is_some() {}
        let time = match bound {
            Bound::Beginning => Offset::Beginning,
            Bound::End => Offset::End,
        };
        let partitions: Vec<_> = partitions.collect();
        let asked = partition_list(partitions.iter().map(|&(topic, partition)| (topic, partition, time)))?;
        let answer = self.0.offsets_for_times(asked, PATIENCE)?;
        let offset_of = |&(topic, partition): &(&str, i32)| match answer
            .find_partition(topic, partition)
            .map(|found| found.offset())
        {
            Some(Offset::Offset(offset)) => Ok(offset),
            _ => Err(KafkaError::OffsetFetch(RDKafkaErrorCode::LeaderNotAvailable)),
        };
        partitions.iter().map(offset_of).collect()
    }
}
