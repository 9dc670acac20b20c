//! The ids of outgoing messages.
//!
//! An id is a version 8 UUID: 90 bits of a hash of the application and the saga's id, then a byte for the
//! step, a byte for the intent and two for the attempt. So work that is redone sends the same ids, and a
//! reply's `causationId` says which command it answers without any id being stored.

use sagastream_proto::Intent;
use uuid::Uuid;
use uuid::fmt::Hyphenated;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// An intent's code is its place here plus one. Zero stands for an event.
const INTENTS: [Intent; 5] = [Intent::Do, Intent::Ask, Intent::Block, Intent::Undo, Intent::Settle];

const TAG_MASK: u128 = 0xffff_ffff;
const FORMAT_MASK: u128 = 0xf << 76 | 0b11 << 62;
const VERSION_AND_VARIANT: u128 = 8 << 76 | 0b10 << 62;

/// One sending of one command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CommandId {
    pub step: u8,
    pub intent: Intent,
    /// Counts all of the step's commands, whatever their intent, from 1.
    pub attempt: u16,
}

/// The ids of one saga's messages.
#[derive(Clone, Copy)]
pub(crate) struct MessageIds(u128);

pub(crate) struct MessageId([u8; Hyphenated::LENGTH]);

impl MessageIds {
    pub(crate) fn new(app_hash: u64, saga_id: &str) -> Self {
        let hash = xxh3_128_with_seed(saga_id.as_bytes(), app_hash);
        Self(hash & !(FORMAT_MASK | TAG_MASK) | VERSION_AND_VARIANT)
    }

    pub(crate) fn command(self, CommandId { step, intent, attempt }: CommandId) -> MessageId {
        let code = INTENTS.iter().take_while(|&&other| other != intent).count() as u128 + 1;
        MessageId::new(self.0 | u128::from(step) << 24 | code << 16 | u128::from(attempt))
    }

    /// Of an event on the outcome topic. The outcome itself is number 0.
    pub(crate) fn event(self, number: u16) -> MessageId {
        MessageId::new(self.0 | u128::from(number))
    }

    /// The command that has this id, however the UUID is spelt, if it is one of this saga's.
    pub(crate) fn recognise(self, id: &str) -> Option<CommandId> {
        let bits = Uuid::try_parse(id).ok()?.as_u128();
        if bits & !TAG_MASK != self.0 {
            return None;
        }
        let [.., step, code, high, low] = bits.to_be_bytes();
        let intent = *INTENTS.get(usize::from(code).checked_sub(1)?)?;
        Some(CommandId { step, intent, attempt: u16::from_be_bytes([high, low]) })
    }
}

impl MessageId {
    fn new(bits: u128) -> Self {
        let mut text = [0; Hyphenated::LENGTH];
        Uuid::from_u128(bits).hyphenated().encode_lower(&mut text);
        Self(text)
    }

    pub(crate) fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0).expect("an id is ASCII")
    }
}
