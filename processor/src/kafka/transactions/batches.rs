//! A transaction's records, sorted by partition and encoded as Kafka's batches.

use crate::kafka::origin;
use crate::log::Doubt;
use crate::outputs::{Output, Outputs};
use bytes::{Bytes, BytesMut};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{
    Compression, NO_PARTITION_LEADER_EPOCH, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use sagastream_proto::{CONTENT_TYPE_HEADER, TRACEPARENT_HEADER, Timestamp, partition_for};
use std::collections::{BTreeMap, VecDeque};
use std::io::Write;

/// About what a record takes beside its key and value.
const RECORD_FRAMING_BYTES: usize = 100;
const TRACEPARENT_BYTES: usize = 70;

/// A smaller batch costs the broker more to unpack than it saves.
const COMPRESS_FROM_BYTES: usize = 4 << 10;

/// The producer, as its transaction coordinator knows it.
#[derive(Clone, Copy, Default)]
pub(super) struct Identity {
    pub id: i64,
    pub epoch: i16,
}

/// What is still to be written to one partition, in order.
pub(super) struct Queue<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub batches: VecDeque<Batch>,
    /// The offset that the next batch must get, if that matters.
    pub first_offset: Option<i64>,
}

pub(super) struct Batch {
    pub bytes: Bytes,
    /// About how large it is uncompressed.
    pub plain_bytes: usize,
    /// Where among its records the last checkpoint is.
    pub checkpoint: Option<i64>,
}

/// Numbers each partition's records, so that a broker can tell a batch that it has had before.
#[derive(Default)]
pub(super) struct Sequences(BTreeMap<String, BTreeMap<i32, i32>>);

impl Sequences {
    /// A queue for each partition that `outputs` writes, by topic. `partitions` has each topic's count.
    pub(super) fn pack<'a>(
        &mut self,
        outputs: &'a Outputs,
        partitions: &[u32],
        limit_bytes: usize,
        producer: Identity,
    ) -> Result<Vec<Queue<'a>>, Doubt> {
        let mut sorted = BTreeMap::<_, Vec<_>>::new();
        for record in outputs.records() {
            let by_key = || partition_for(record.key, partitions[record.topic]).cast_signed();
            sorted
                .entry((record.topic, record.address.partition.unwrap_or_else(by_key)))
                .or_default()
                .push(record);
        }
        let now = Timestamp::now();
        let mut queues = Vec::with_capacity(sorted.len());
        for ((topic, partition), records) in sorted {
            let topic = &outputs.topics()[topic];
            let sequence = self.0.entry(topic.clone()).or_default().entry(partition).or_default();
            let (mut batches, mut rest) = (VecDeque::new(), &records[..]);
            while !rest.is_empty() {
                let (count, len_bytes) = fitting(rest, limit_bytes);
                let (first, later) = rest.split_at(count);
                batches.push_back(encode(first, len_bytes, producer, *sequence, now)?);
                // Kafka's sequence goes from the largest `i32` to zero.
                (*sequence, rest) = (sequence.wrapping_add(count as i32) & i32::MAX, later);
            }
            let is_changelog = records.last().is_some_and(|last| last.address.is_checkpoint);
            let first = outputs
                .first_offsets
                .iter()
                .find(|&&(task, _)| is_changelog && task.cast_signed() == partition);
            queues.push(Queue { topic, partition, batches, first_offset: first.map(|&(_, offset)| offset) });
        }
        Ok(queues)
    }
}

/// How many of `records` make the next batch, and about how large it is.
fn fitting(records: &[Output<'_>], limit_bytes: usize) -> (usize, usize) {
    let mut total_bytes = 0;
    for (count, record) in records.iter().enumerate() {
        let framing_bytes = RECORD_FRAMING_BYTES + record.address.trace.map_or(0, |_| TRACEPARENT_BYTES);
        let len_bytes = record.key.len() + record.value.map_or(0, <[u8]>::len) + framing_bytes;
        if count > 0 && total_bytes + len_bytes > limit_bytes {
            return (count, total_bytes);
        }
        total_bytes += len_bytes;
    }
    (records.len(), total_bytes)
}

fn encode(
    outputs: &[Output<'_>],
    len_bytes: usize,
    producer: Identity,
    first_sequence: i32,
    now: Timestamp,
) -> Result<Batch, Doubt> {
    // The encoder wants shared buffers, so all the records get theirs from one.
    let mut buffer = BytesMut::with_capacity(len_bytes);
    let mut share = |bytes: &[u8]| {
        buffer.extend_from_slice(bytes);
        buffer.split().freeze()
    };
    let records: Vec<_> = (0..)
        .zip(outputs)
        .map(|(index, output)| Record {
            transactional: true,
            control: false,
            delete_horizon: false,
            partition_leader_epoch: NO_PARTITION_LEADER_EPOCH,
            producer_id: producer.id,
            producer_epoch: producer.epoch,
            timestamp_type: TimestampType::Creation,
            offset: i64::from(index),
            sequence: first_sequence.wrapping_add(index),
            timestamp: now.millis().cast_signed(),
            key: Some(share(output.key)),
            value: output.value.map(&mut share),
            headers: headers(output).collect(),
        })
        .collect();

    let compresses = len_bytes >= COMPRESS_FROM_BYTES;
    let compression = if compresses { Compression::Lz4 } else { Compression::None };
    // The crate's own compressor is the slow kind of LZ4.
    let lz4 = |plain: &mut BytesMut, out: &mut Vec<u8>, _| {
        let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), out);
        encoder.write_all(plain)?;
        Ok(encoder.try_finish()?)
    };
    let (mut bytes, options) = (Vec::new(), RecordEncodeOptions { version: 2, compression });
    RecordBatchEncoder::encode_with_custom_compression(
        &mut bytes,
        &records,
        &options,
        compresses.then_some(lz4),
    )
    .map_err(Doubt::of)?;
    let checkpoint = outputs.iter().rposition(|output| output.address.is_checkpoint);
    Ok(Batch {
        bytes: bytes.into(),
        plain_bytes: len_bytes,
        checkpoint: checkpoint.map(|index| index as i64),
    })
}

fn headers(output: &Output<'_>) -> impl Iterator<Item = (StrBytes, Option<Bytes>)> {
    let address = output.address;
    let content_type = address.encoding.content_type().map(|name| (CONTENT_TYPE_HEADER, Bytes::from(name)));
    let origin = address
        .origin
        .as_deref()
        .map(|from| (origin::HEADER, origin::write(from, address.written_at).into()));
    let trace = address.trace.map(|trace| (TRACEPARENT_HEADER, trace.to_string().into()));
    let headers = content_type.into_iter().chain(origin).chain(trace);
    headers.map(|(name, value)| (StrBytes::from_static_str(name), Some(value)))
}
