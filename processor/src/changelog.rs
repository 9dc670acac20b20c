//! What a task's changelog partition holds: a record for each changed key, and a checkpoint that
//! ends each transaction.

use crate::{Error, format};
use sagastream_transport::{KafkaSettings, TopicFacts};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;

/// No saga has this key, because an id holds no control character.
pub(crate) const CHECKPOINT_KEY: &[u8] = b"\0checkpoint";

pub(crate) const TOPIC_CONFIGS: &[(&str, &str)] = &[
    ("cleanup.policy", "compact"),
    // The active segment is never compacted, and a restore reads all of it.
    ("segment.bytes", "67108864"),
    ("segment.ms", "3600000"),
    ("delete.retention.ms", "86400000"),
];

/// A store that has been behind for longer may have missed tombstones: half of `delete.retention.ms`.
pub(crate) const MAX_ABSENCE: Duration = Duration::from_secs(12 * 3600);

/// Each way in which a topic that holds state forgets too much, with its remedy.
pub(crate) fn retention_faults(kafka: &KafkaSettings, topic: &TopicFacts) -> Vec<String> {
    let least_ms = 2 * MAX_ABSENCE.as_millis();
    let is_long = |found: &str| found.parse().is_ok_and(|ms: u128| ms >= least_ms);
    let policy = topic.fault(kafka, "cleanup.policy", "compact", |found| found.trim() == "compact");
    policy.into_iter().chain(topic.fault(kafka, "delete.retention.ms", least_ms, is_long)).collect()
}

/// How far a task has read. The group's committed offsets say the same, but Kafka expires those.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// Drawn when the changelog was empty. It tells this changelog from another of the same name.
    pub lineage: u64,
    pub inputs: Vec<Position>,
}

/// The next offset to read in one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
}

impl Checkpoint {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        format::decode(bytes)
    }

    /// Where a task goes on after `last`. An input that it has no position for starts at its beginning,
    /// and so does one whose position is gone, if `on_loss` allows that.
    pub(crate) fn resume(
        last: Option<Self>,
        extents: Vec<Extent>,
        on_loss: impl Fn(Error) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let fresh = || Self { lineage: uuid::Uuid::new_v4().as_u64_pair().1, inputs: Vec::new() };
        let Self { lineage, inputs: known } = last.unwrap_or_else(fresh);
        let mut inputs = Vec::new();
        for Extent { topic, partition, held } in extents {
            let position = known.iter().find(|known| known.topic == topic && known.partition == partition);
            let mut offset = position.map_or(held.start, |known| known.offset);
            if offset < held.start || offset > held.end {
                on_loss(Error::InputLost { topic: topic.clone(), partition, offset, held: held.clone() })?;
                offset = held.start;
            }
            inputs.push(Position { topic, partition, offset });
        }
        Ok(Self { lineage, inputs })
    }
}

/// The offsets that Kafka holds in one partition.
pub(crate) struct Extent {
    pub topic: String,
    pub partition: i32,
    pub held: Range<i64>,
}
