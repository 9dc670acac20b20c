//! Reading a partition's committed records.

use crate::kafka::wire::{Batch, Cluster, Setback, accepted, topic_name};
use crate::log::{Doubt, Page, Reading};
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use std::cmp::Reverse;

/// Compressed. A larger batch comes whole all the same.
const MAX_PAGE_BYTES: i32 = 1 << 20;

const READ_COMMITTED: i8 = 1;

pub(crate) fn fetch(
    cluster: &mut Cluster,
    topic: &str,
    partition: i32,
    offset: i64,
    visit: Reading<'_>,
) -> Result<Option<Page>, Setback> {
    let asked = FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(MAX_PAGE_BYTES);
    let request = FetchRequest::default()
        .with_isolation_level(READ_COMMITTED)
        .with_topics(vec![FetchTopic::default().with_topic(topic_name(topic)).with_partitions(vec![asked])]);
    let leader = cluster.leader(topic, partition)?;
    let answer = cluster.ask(&leader, &request)?;
    let what = format_args!("a read of partition {partition} of {topic}");
    accepted(answer.error_code, what)?;
    // A broker that is throttling us answers with no partition.
    let data = answer.responses.into_iter().flat_map(|topic| topic.partitions).next();
    let data = data.ok_or_else(|| Doubt(format!("Kafka put off {what}")))?;
    if data.error_code == ResponseError::OffsetOutOfRange.code() {
        return Ok(None);
    }
    accepted(data.error_code, what)?;
    Ok(Some(committed(data, offset, visit)?))
}

/// The broker sends aborted records too, with a list of where each aborted transaction begins.
fn committed(data: PartitionData, from_offset: i64, visit: Reading<'_>) -> Result<Page, Doubt> {
    let mut page = Page { next_offset: from_offset, stable_end: data.last_stable_offset };
    let (mut bytes, mut aborts) =
        (data.records.unwrap_or_default(), data.aborted_transactions.unwrap_or_default());
    aborts.sort_unstable_by_key(|abort| Reverse(abort.first_offset));
    let (mut aborting, mut scratch) = (Vec::new(), Vec::new());
    while let Some(batch) = Batch::split_from(&mut bytes)? {
        page.next_offset = batch.last_offset + 1;
        while let Some(abort) = aborts.pop_if(|abort| abort.first_offset <= batch.last_offset) {
            aborting.push(*abort.producer_id);
        }
        let header = &batch.header;
        if header.control {
            aborting.retain(|&id| header.record_count == 0 || id != header.producer_id);
        } else if !header.transactional || !aborting.contains(&header.producer_id) {
            batch.visit(&mut scratch, |record| {
                if record.offset >= from_offset {
                    visit(record);
                }
            })?;
        }
    }
    Ok(page)
}
