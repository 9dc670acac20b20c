//! Writing a transaction's record batches. The `kafka-protocol` crate would copy each record three times on the way.

use super::records::{CRC_AT, LENGTH_AT, RECORDS_AT};
use bytes::{BufMut, Bytes};
use kafka_protocol::records::{Compression, NO_PARTITION_LEADER_EPOCH};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use prost::encoding::{encode_varint, encoded_len_varint};
use sagastream_proto::Timestamp;
use std::io::{self, Write};

/// A smaller batch costs the broker more to unpack than it saves.
const COMPRESS_FROM_BYTES: usize = 4 << 10;

const MAGIC: i8 = 2;
const TRANSACTIONAL: i16 = 1 << 4;

/// The producer, as its transaction coordinator knows it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Identity {
    pub id: i64,
    pub epoch: i16,
}

/// A batch that is being written. Its records all have one time.
pub(crate) struct Packer {
    sink: Sink,
    count: i32,
    /// What comes between the key and the value, and what comes before and after them.
    framing: Vec<u8>,
}

enum Sink {
    Plain(Vec<u8>),
    Lz4(Box<FrameEncoder<Vec<u8>>>),
}

impl Packer {
    /// For records of about this size in all.
    pub(crate) fn new(len_bytes: usize) -> Self {
        let compresses = len_bytes >= COMPRESS_FROM_BYTES;
        let mut bytes = Vec::with_capacity(RECORDS_AT + if compresses { len_bytes / 3 } else { len_bytes });
        bytes.resize(RECORDS_AT, 0);
        let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
        let sink = if compresses {
            Sink::Lz4(Box::new(FrameEncoder::with_frame_info(frame, bytes)))
        } else {
            Sink::Plain(bytes)
        };
        Self { sink, count: 0, framing: Vec::new() }
    }

    pub(crate) fn push(
        &mut self,
        key: &[u8],
        value: Option<&[u8]>,
        headers: &[(&str, &[u8])],
    ) -> io::Result<()> {
        let framing = &mut self.framing;
        framing.clear();
        put_length(framing, Some(headers.len()));
        for part in headers.iter().flat_map(|&(name, value)| [name.as_bytes(), value]) {
            put_length(framing, Some(part.len()));
            framing.extend_from_slice(part);
        }
        let headers_end = framing.len();
        put_length(framing, value.map(<[u8]>::len));
        let (value_length_end, value) = (framing.len(), value.unwrap_or_default());

        // The attributes and the time's delta are a zero each.
        let numbers = [0, 0, self.count as usize, key.len()];
        let numbers_bytes: usize = numbers.iter().map(|&number| encoded_len_varint(2 * number as u64)).sum();
        put_length(framing, Some(numbers_bytes + key.len() + value.len() + value_length_end));
        numbers.into_iter().for_each(|number| put_length(framing, Some(number)));

        self.count += 1;
        let parts = [
            &framing[value_length_end..],
            key,
            &framing[headers_end..value_length_end],
            value,
            &framing[..headers_end],
        ];
        parts.into_iter().try_for_each(|part| match &mut self.sink {
            Sink::Plain(bytes) => bytes.write_all(part),
            Sink::Lz4(encoder) => encoder.write_all(part),
        })
    }

    pub(crate) fn finish(self, producer: Identity, first_sequence: i32, now: Timestamp) -> io::Result<Bytes> {
        let (mut bytes, compression) = match self.sink {
            Sink::Plain(bytes) => (bytes, Compression::None),
            Sink::Lz4(encoder) => (encoder.finish()?, Compression::Lz4),
        };
        let (len_bytes, checked_at) = (bytes.len(), CRC_AT + size_of::<u32>());

        let mut header = &mut bytes[checked_at..];
        header.put_i16(compression as i16 | TRANSACTIONAL);
        header.put_i32(self.count - 1);
        header.put_u64(now.millis());
        header.put_u64(now.millis());
        header.put_i64(producer.id);
        header.put_i16(producer.epoch);
        header.put_i32(first_sequence);
        header.put_i32(self.count);

        let crc = crc_fast::crc32_iscsi(&bytes[checked_at..]);
        let mut header = &mut bytes[LENGTH_AT..];
        header.put_u32((len_bytes - LENGTH_AT - size_of::<u32>()) as u32);
        header.put_i32(NO_PARTITION_LEADER_EPOCH);
        header.put_i8(MAGIC);
        header.put_u32(crc);
        Ok(bytes.into())
    }
}

/// As protobuf's `sint64`, with -1 for null.
fn put_length(out: &mut Vec<u8>, length: Option<usize>) {
    encode_varint(length.map_or(1, |length| 2 * length as u64), out);
}

#[cfg(test)]
mod tests {
    use super::*;
    use kafka_protocol::records::RecordBatchDecoder;

    #[test]
    fn another_decoder_reads_what_was_packed() {
        let (long, mut packer) = ([7; 200], Packer::new(0));
        packer.push(b"key", Some(&long), &[("name", b"value"), ("empty", b"")]).unwrap();
        packer.push(b"", None, &[]).unwrap();
        let mut bytes = packer.finish(Identity { id: 5, epoch: 6 }, 7, Timestamp::from_millis(8)).unwrap();
        let [first, second] = &RecordBatchDecoder::decode(&mut bytes).unwrap().records[..] else { panic!() };
        assert_eq!((first.key.as_deref(), first.value.as_deref()), (Some(&b"key"[..]), Some(&long[..])));
        assert_eq!(Vec::from_iter(first.headers.values().flatten()), [&b"value"[..], b""]);
        assert_eq!((second.offset, second.sequence, second.timestamp, &second.value), (1, 8, 8, &None));
        assert_eq!((second.transactional, second.producer_id, second.producer_epoch), (true, 5, 6));
    }
}
