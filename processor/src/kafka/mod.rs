//! Everything that talks to Kafka.

pub(crate) mod brokers;
pub(crate) mod definitions;
pub(crate) mod fetcher;
mod generation;
pub(crate) mod membership;
mod origin;
mod reader;
mod transactions;
mod wire;

pub(crate) use reader::Reader;
pub(crate) use transactions::Transactions;
pub(crate) use wire::Routes;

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
