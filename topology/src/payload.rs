//! What a saga keeps of its start's payload.

use crate::Rejection;
use sagastream_proto::{Encoding, Envelope, Part, split_parts};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The largest payload of a start. It leaves room for an envelope, or for the rest of a saga's state, in
/// a record of 1,000,000 bytes, which is what Kafka's clients send by default.
pub const MAX_PAYLOAD_BYTES: usize = 900_000;

/// The most that a saga holds of its start's payload, results and events together.
pub(crate) const MAX_HELD_BYTES: usize = MAX_PAYLOAD_BYTES + 16_000;

/// Something that a definition takes from a start's payload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Selection {
    Whole,
    Part(String),
    OptionalPart(String),
}

/// A start's payload, split into its parts.
pub(crate) struct Offered<'a> {
    start: &'a Envelope<'a>,
    parts: Vec<Part<'a>>,
}

impl<'a> Offered<'a> {
    pub(crate) fn read(start: &'a Envelope<'a>) -> Result<Self, Rejection> {
        check_size(start.payload.len())?;
        let parts = split_parts(start.encoding, &start.payload).map_err(Rejection::UnreadablePayload)?;
        Ok(Self { start, parts })
    }

    /// The same for two starts of one definition with the same parts, in whatever order: neither a JSON
    /// object nor a protobuf map promises one.
    pub(crate) fn fingerprint(&self, saga: &str) -> u64 {
        let parts =
            self.parts.iter().map(|part| xxh3_64_with_seed(&part.bytes, xxh3_64(part.name.as_bytes())));
        parts.fold(xxh3_64_with_seed(saga.as_bytes(), self.start.encoding as u64), u64::wrapping_add)
    }

    pub(crate) fn keep(&self, selections: &[Selection]) -> Result<Payload, Rejection> {
        let mut bytes = Vec::with_capacity(self.start.payload.len() + LENGTH_BYTES * selections.len());
        for selection in selections {
            let selected = self.select(selection)?;
            bytes.extend_from_slice(&selected.map_or(ABSENT, |part| part.len() as u32).to_le_bytes());
            bytes.extend_from_slice(selected.unwrap_or_default());
        }
        check_size(bytes.len() - LENGTH_BYTES * selections.len())?;
        Ok(Payload { encoding: self.start.encoding, bytes })
    }

    fn select(&self, selection: &Selection) -> Result<Option<&[u8]>, Rejection> {
        let (Selection::Part(name) | Selection::OptionalPart(name)) = selection else {
            return Ok(Some(&self.start.payload));
        };
        let mut named = self.parts.iter().filter(|part| part.name == **name);
        match (named.next(), named.next()) {
            (Some(part), None) => Ok(Some(&part.bytes)),
            (Some(_), Some(_)) => Err(Rejection::RepeatedPart(name.clone())),
            (None, _) if matches!(selection, Selection::OptionalPart(_)) => Ok(None),
            (None, _) => Err(Rejection::MissingPart(name.clone())),
        }
    }
}

fn check_size(bytes: usize) -> Result<(), Rejection> {
    if bytes > MAX_PAYLOAD_BYTES { Err(Rejection::TooLarge { bytes }) } else { Ok(()) }
}

const LENGTH_BYTES: usize = size_of::<u32>();
/// Stands for the length of an optional part that the start lacks.
const ABSENT: u32 = u32::MAX;

/// The selections of a definition, each after its length, so that no later input parses anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Payload {
    pub encoding: Encoding,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Payload {
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The bytes of the selection at `slot`, unless it is absent.
    pub(crate) fn get(&self, slot: usize) -> Option<&[u8]> {
        let mut rest = &*self.bytes;
        let mut selections = std::iter::from_fn(|| {
            let length;
            (length, rest) = rest.split_first_chunk::<LENGTH_BYTES>()?;
            Some(match u32::from_le_bytes(*length) {
                ABSENT => None,
                length => rest.split_off(..length as usize),
            })
        });
        selections.nth(slot)?
    }
}
