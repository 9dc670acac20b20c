//! Reading Kafka's record batches in place.
//!
//! The `kafka-protocol` crate checks a batch and reads its header. Its decoder of the records within would give
//! each some 200 bytes of its own, and unpack every batch into new memory.

use crate::log::{Doubt, Logged};
use bytes::{Buf, Bytes};
use kafka_protocol::compression::{Decompressor, Gzip, Snappy, Zstd};
use kafka_protocol::records::{BatchDecodeInfo, Compression, RecordBatchDecoder};
use lz4_flex::frame::FrameDecoder;
use sagastream_proto::{TRACEPARENT_HEADER, Timestamp, TraceParent};
use std::io::Read;

pub(super) const LENGTH_AT: usize = 8;
pub(super) const CRC_AT: usize = 17;
const LAST_OFFSET_DELTA_AT: usize = 23;
pub(super) const RECORDS_AT: usize = 61;

pub(crate) struct Batch {
    pub header: BatchDecodeInfo,
    /// The last that it had before any compaction.
    pub last_offset: i64,
    packed: Bytes,
}

impl Batch {
    /// Takes the first batch, unless `bytes` ends within it.
    pub(crate) fn split_from(bytes: &mut Bytes) -> Result<Option<Self>, Doubt> {
        let number_at = |at: usize| bytes.get(at..)?.try_get_i32().ok();
        let len_bytes = number_at(LENGTH_AT).map(|rest| LENGTH_AT + size_of::<i32>() + rest as u32 as usize);
        let (Some(len_bytes), Some(last_delta)) =
            (len_bytes.filter(|&len_bytes| len_bytes <= bytes.len()), number_at(LAST_OFFSET_DELTA_AT))
        else {
            return Ok(None);
        };
        let whole = bytes.split_to(len_bytes);
        let header = RecordBatchDecoder::decode_batch_info(&mut whole.clone()).map_err(Doubt::of)?.pop();
        let header = header.ok_or_else(|| Doubt("a batch has a format from before Kafka 0.11".into()))?;
        let last_offset = header.min_offset + i64::from(last_delta);
        Ok(Some(Self { header, last_offset, packed: whole.slice(RECORDS_AT..) }))
    }

    /// Shows `visit` each record. They are unpacked into `scratch`.
    pub(crate) fn visit(
        mut self,
        scratch: &mut Vec<u8>,
        mut visit: impl FnMut(Logged<'_>),
    ) -> Result<(), Doubt> {
        scratch.clear();
        let mut keep = |plain: &mut Bytes| Ok(plain.reader().read_to_end(scratch)?);
        let unpacked = match self.header.compression {
            Compression::None => keep(&mut self.packed),
            Compression::Gzip => Gzip::decompress(&mut self.packed, keep),
            Compression::Snappy => Snappy::decompress(&mut self.packed, keep),
            Compression::Zstd => Zstd::decompress(&mut self.packed, keep),
            Compression::Lz4 => FrameDecoder::new(&self.packed[..]).read_to_end(scratch).map_err(Into::into),
        };
        unpacked.map_err(Doubt::of)?;
        let mut rest = &scratch[..];
        for _ in 0..self.header.record_count {
            visit(record(&mut rest, &self.header).ok_or_else(|| Doubt("a record is malformed".into()))?);
        }
        Ok(())
    }
}

fn record<'a>(rest: &mut &'a [u8], batch: &BatchDecodeInfo) -> Option<Logged<'a>> {
    let (_attributes, mut fields) = field(rest)??.split_first()?;
    let (time_delta, offset_delta) = (varint(&mut fields)?, varint(&mut fields)?);
    let (key, value) = (field(&mut fields)?.unwrap_or_default(), field(&mut fields)?);
    let at = Timestamp::from_millis(batch.min_timestamp.saturating_add(time_delta).try_into().unwrap_or(0));
    Some(Logged { offset: batch.min_offset + offset_delta, at, key, value, headers: fields })
}

impl Logged<'_> {
    /// Its `traceparent` header.
    pub fn trace(&self) -> Option<TraceParent> {
        let mut rest = self.headers;
        let count = varint(&mut rest)?;
        let mut headers = (0..count).map_while(|_| Some((field(&mut rest)??, field(&mut rest)?)));
        TraceParent::parse(headers.find(|(name, _)| *name == TRACEPARENT_HEADER.as_bytes())?.1?)
    }
}

/// Bytes after their length. A length of -1 stands for null.
fn field<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint(rest)?) {
        Ok(len_bytes) => rest.split_off(..len_bytes).map(Some),
        Err(_) => Some(None),
    }
}

/// Protobuf's `sint64`.
fn varint(rest: &mut &[u8]) -> Option<i64> {
    let zigzag = prost::encoding::decode_varint(rest).ok()?;
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}
