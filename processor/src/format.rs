//! How state is stored, in the changelog and in RocksDB alike: a format byte, then bincode.

use crate::Error;
use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use sagastream_proto::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: u8 = 1;

/// Keeps a damaged length from asking for more memory than any record could fill.
const DECODE_LIMIT_BYTES: usize = 64 << 20;

const BINCODE: Configuration<LittleEndian, Varint, Limit<DECODE_LIMIT_BYTES>> =
    bincode::config::standard().with_limit();

pub(crate) fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    out.push(FORMAT);
    bincode::serde::encode_into_std_write(value, out, BINCODE).expect("stored types have a bincode form");
}

/// Reads a `T` from the start of `bytes`.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    match bytes {
        [FORMAT, rest @ ..] => bincode::serde::decode_from_slice(rest, BINCODE)
            .map(|(value, _)| value)
            .map_err(|error| Error::Corrupt(error.to_string())),
        [format, ..] => Err(Error::NewerFormat(*format)),
        [] => Err(Error::Corrupt("a value is empty".into())),
    }
}

/// The deadline comes first, so that a restore can set timers without decoding states.
pub(crate) fn encode_state(deadline: Option<Timestamp>, state: &impl Serialize, out: &mut Vec<u8>) {
    encode(&(deadline, state), out);
}

pub(crate) fn decode_state<S: DeserializeOwned>(bytes: &[u8]) -> Result<(Option<Timestamp>, S), Error> {
    decode(bytes)
}

pub(crate) fn decode_deadline(bytes: &[u8]) -> Result<Option<Timestamp>, Error> {
    decode(bytes)
}
