//! How state is stored, in the changelog and in RocksDB alike: a format byte, then bincode.

use crate::{Error, Listing, Machine};
use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use sagastream_proto::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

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

/// What a state's index rows are made from. It is stored before the state, so that a restore need not
/// decode states.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Marks {
    pub deadline: Option<Timestamp>,
    pub queued: bool,
    pub listing: Option<Listing>,
}

impl Marks {
    pub(crate) fn of<M: Machine>(state: Option<&M::State>) -> Self {
        Self {
            deadline: state.and_then(M::deadline),
            queued: state.is_some_and(M::is_queued),
            listing: state.and_then(M::listing),
        }
    }
}

/// No state is no bytes. `marks` are the state's own.
pub(crate) fn encode_state(marks: Marks, state: Option<&impl Serialize>, out: &mut Vec<u8>) {
    if let Some(state) = state {
        encode(&(marks, state), out);
    }
}

pub(crate) fn decode_state<M: Machine>(bytes: &[u8]) -> Result<(Marks, M::State), Error> {
    decode(bytes)
}

pub(crate) fn decode_marks(bytes: &[u8]) -> Result<Marks, Error> {
    decode(bytes)
}
