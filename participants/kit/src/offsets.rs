//! A group's place in a topic. Input that expired unread is an error, never a skip.

use crate::{Error, Result};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use sagastream_transport::{ClosedAside, Quiet};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(10);

/// Fails unless every partition still has the record that the group must read next. Commits an offset
/// where the group has none, so that what expires from now on is missed too. It blocks.
pub(crate) fn check(config: &ClientConfig, topic: &str, partitions: u32, may_skip: bool) -> Result<()> {
    let consumer: BaseConsumer<Quiet> = config.create_with_context(Quiet).map_err(Error::failed)?;
    let consumer = ClosedAside::new(consumer);
    let [committed, oldest, ends] = survey(&consumer, topic, partitions).map_err(Error::unavailable)?;
    let mut first_offsets = TopicPartitionList::new();
    for (partition, ((committed, oldest), end)) in (0..).zip(committed.into_iter().zip(oldest).zip(ends)) {
        let (oldest, end) = oldest.zip(end).ok_or_else(|| Error::unavailable("a partition has no leader"))?;
        let next = committed.unwrap_or(if may_skip { oldest } else { 0 });
        if !(oldest..=end).contains(&next) {
            let (group, cause) = (
                config.get("group.id").unwrap_or_default(),
                if next < oldest { "input expired unread" } else { "the topic was cut short or recreated" },
            );
            return Err(Error::failed(format!(
                "{cause}: the group {group} must read offset {next} of partition {partition} of {topic}, \
                 which now runs from {oldest} to {end}. To go on without what was lost, stop the service \
                 and run `kafka-consumer-groups --group {group} --topic {topic}:{partition} \
                 --reset-offsets --to-earliest --execute`"
            )));
        } else if committed.is_none() {
            first_offsets
                .add_partition_offset(topic, partition, Offset::Offset(next))
                .map_err(Error::failed)?;
        }
    }
    if first_offsets.count() > 0 {
        // Kafka refuses this once another instance has joined the group, and the next check finds its offsets.
        consumer.commit(&first_offsets, CommitMode::Sync).map_err(Error::unavailable)?;
    }
    Ok(())
}

/// How far the group's committed offsets are behind the topic's end. It blocks.
pub(crate) fn lag(consumer: &BaseConsumer<Quiet>, topic: &str) -> Result<i64> {
    let metadata = consumer.fetch_metadata(Some(topic), PATIENCE).map_err(Error::unavailable)?;
    let partitions = metadata.topics().first().map_or(0, |topic| topic.partitions().len());
    if partitions == 0 {
        return Err(Error::unavailable("the topic does not exist"));
    }
    let [committed, oldest, ends] = survey(consumer, topic, partitions as u32).map_err(Error::unavailable)?;
    let lags = (0..partitions).map(|at| Some((ends[at]? - committed[at].or(oldest[at])?).max(0)));
    lags.sum::<Option<_>>().ok_or_else(|| Error::unavailable("a partition has no leader"))
}

/// For each partition: the group's offset, the oldest record's, and the end.
fn survey(
    consumer: &BaseConsumer<Quiet>,
    topic: &str,
    partitions: u32,
) -> KafkaResult<[Vec<Option<i64>>; 3]> {
    let all_at = |offset| {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, partitions.cast_signed() - 1);
        list.set_all_offsets(offset).map(|()| list)
    };
    let offsets = |list: TopicPartitionList| -> KafkaResult<Vec<_>> {
        let offset = |offset| if let Offset::Offset(offset) = offset { Some(offset) } else { None };
        list.elements().iter().map(|found| found.error().map(|()| offset(found.offset()))).collect()
    };
    // In this order, an instance that is at work can't take the group's offset past the end.
    let oldest = offsets(consumer.offsets_for_times(all_at(Offset::Beginning)?, PATIENCE)?)?;
    let committed = offsets(consumer.committed_offsets(all_at(Offset::Invalid)?, PATIENCE)?)?;
    let ends = offsets(consumer.offsets_for_times(all_at(Offset::End)?, PATIENCE)?)?;
    Ok([committed, oldest, ends])
}
