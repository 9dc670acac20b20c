//! Reading a partition's committed records.

use crate::kafka::wire::{Cluster, Setback, accepted, topic_name};
use crate::log::{Doubt, Logged, Page};
use bytes::Bytes;
use kafka_protocol::compression::{Decompressor, Gzip, Snappy, Zstd};
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::records::{Compression, RecordBatchDecoder};
use lz4_flex::frame::FrameDecoder;
use std::cmp::Reverse;
use std::io::Read;

/// Compressed. A larger batch comes whole all the same.
const MAX_PAGE_BYTES: i32 = 1 << 20;

const USUAL_LZ4_RATIO: usize = 6;

const READ_COMMITTED: i8 = 1;

pub(super) fn fetch(
    cluster: &mut Cluster,
    topic: &str,
    partition: i32,
    offset: i64,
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
    Ok(Some(committed(data, offset)?))
}

/// The broker sends aborted records too, with a list of where each aborted transaction begins.
fn committed(data: PartitionData, from_offset: i64) -> Result<Page, Doubt> {
    let mut page =
        Page { records: Vec::new(), next_offset: from_offset, stable_end: data.last_stable_offset };
    let (mut bytes, mut aborts) =
        (data.records.unwrap_or_default(), data.aborted_transactions.unwrap_or_default());
    aborts.sort_unstable_by_key(|abort| Reverse(abort.first_offset));
    let mut aborting = Vec::new();
    while let Some((mut batch, last_offset)) = split_batch(&mut bytes) {
        page.next_offset = last_offset + 1;
        while let Some(abort) = aborts.pop_if(|abort| abort.first_offset <= last_offset) {
            aborting.push(*abort.producer_id);
        }
        let records = RecordBatchDecoder::decode_with_custom_compression(&mut batch, Some(&unpack))
            .map_err(Doubt::of)?
            .records;
        match records.first() {
            Some(marker) if marker.control => aborting.retain(|&id| id != marker.producer_id),
            Some(first) if first.transactional && aborting.contains(&first.producer_id) => {}
            _ => page.records.extend(records.into_iter().filter(|record| record.offset >= from_offset).map(
                |record| Logged {
                    offset: record.offset,
                    key: record.key.unwrap_or_default(),
                    value: record.value,
                },
            )),
        }
    }
    Ok(page)
}

/// We write LZ4, for which the crate's own decoder copies each byte three times. A topic's settings can have the
/// broker use any other kind.
fn unpack(packed: &mut Bytes, compression: Compression) -> anyhow::Result<Bytes> {
    let keep = |plain: &mut Bytes| Ok(std::mem::take(plain));
    match compression {
        Compression::None => keep(packed),
        Compression::Gzip => Gzip::decompress(packed, keep),
        Compression::Snappy => Snappy::decompress(packed, keep),
        Compression::Zstd => Zstd::decompress(packed, keep),
        Compression::Lz4 => {
            let mut plain = Vec::with_capacity(packed.len() * USUAL_LZ4_RATIO);
            FrameDecoder::new(&packed[..]).read_to_end(&mut plain)?;
            Ok(plain.into())
        }
    }
}

/// Takes the first batch, unless the answer ends within it, with the last offset that it had before any
/// compaction. The decoder gives neither.
fn split_batch(bytes: &mut Bytes) -> Option<(Bytes, i64)> {
    const LENGTH_AT: usize = 8;
    const LAST_OFFSET_DELTA_AT: usize = 23;
    let number_at = |at: usize| Some(i32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    let last_offset = i64::from_be_bytes(*bytes.first_chunk()?) + i64::from(number_at(LAST_OFFSET_DELTA_AT)?);
    let len_bytes = LENGTH_AT + size_of::<i32>() + usize::try_from(number_at(LENGTH_AT)?).ok()?;
    (len_bytes <= bytes.len()).then(|| (bytes.split_to(len_bytes), last_offset))
}
