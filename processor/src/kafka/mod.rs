//! The seam to Kafka: nothing outside this module holds a client.

mod bounds;
pub(crate) mod definitions;
pub(crate) mod fetcher;
mod generation;
pub(crate) mod membership;
mod origin;
pub(crate) mod restorer;
mod survey;
mod transactions;

pub(crate) use bounds::{Bound, Bounds};
pub(crate) use generation::Generation;
pub(crate) use transactions::{Routes, Transactions};

use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

fn partition_list<'a>(
    entries: impl IntoIterator<Item = (&'a str, i32, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (topic, partition, offset) in entries {
        list.add_partition(topic, partition).set_offset(offset)?;
    }
    Ok(list)
}

/// The list of these partitions, each at its position.
fn position_list(positions: &[crate::changelog::Position]) -> KafkaResult<TopicPartitionList> {
    partition_list(positions.iter().map(|at| (at.topic.as_str(), at.partition, Offset::Offset(at.offset))))
}
