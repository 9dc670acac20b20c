//! A transaction's records, sorted by partition and encoded as Kafka's batches.

use crate::kafka::origin;
use crate::kafka::wire::{Identity, Packer};
use crate::log::Doubt;
use crate::outputs::{Output, Outputs};
use bytes::Bytes;
use sagastream_proto::{CONTENT_TYPE_HEADER, TRACEPARENT_HEADER, Timestamp, partition_for};
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};

/// About what a record takes beside its key and value.
const RECORD_FRAMING_BYTES: usize = 100;
const TRACEPARENT_BYTES: usize = 70;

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
    let mut packer = Packer::new(len_bytes);
    for Output { key, value, address, .. } in outputs {
        let origin = address.origin.as_deref().map(|from| origin::write(from, address.written_at));
        let trace = address.trace.map(|trace| trace.to_string());
        let headers = [
            (CONTENT_TYPE_HEADER, address.encoding.content_type()),
            (origin::HEADER, origin.as_deref()),
            (TRACEPARENT_HEADER, trace.as_deref()),
        ];
        let present = headers.into_iter().filter_map(|(name, value)| Some((name, value?.as_bytes())));
        packer.push(key, *value, &SmallVec::<[_; 3]>::from_iter(present)).map_err(Doubt::of)?;
    }
    let checkpoint = outputs.iter().rposition(|output| output.address.is_checkpoint);
    Ok(Batch {
        bytes: packer.finish(producer, first_sequence, now).map_err(Doubt::of)?,
        plain_bytes: len_bytes,
        checkpoint: checkpoint.map(|index| index as i64),
    })
}
