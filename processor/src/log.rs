//! The seam to Kafka, as the tasks' code sees it. `kafka/` is the real side, and the simulation has another.

use crate::outputs::Outputs;
use sagastream_proto::Timestamp;
use std::fmt::Display;
use std::sync::Arc;

/// Why a request may or may not have had its effect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Doubt(pub String);

impl Doubt {
    pub(crate) fn of(error: impl Display) -> Self {
        Self(error.to_string())
    }
}

/// Proof of membership in one generation of the group. Offsets sent with an older one are refused.
#[derive(Debug, PartialEq)]
pub(crate) struct Generation {
    pub number: i32,
    pub member_id: String,
}

/// A transactional producer. After a doubt it must be dropped, and another connected under its id.
pub(crate) trait Producer {
    /// Writes the records, then sends the offsets, then commits. `generation` gives the group's latest, for
    /// as long as the instance owns all the tasks in `outputs`. Returns each task's number with the changelog
    /// offset of its checkpoint.
    fn commit(
        &mut self,
        outputs: &Outputs,
        generation: &dyn Fn() -> Option<Arc<Generation>>,
    ) -> Result<Vec<(u32, i64)>, Doubt>;
}

pub(crate) trait Log {
    /// One offset for each of `partitions`, in their order. One that is out of reach holds up no other.
    fn bounds(&mut self, partitions: &[(&str, i32)], bound: Bound) -> Vec<Result<i64, Doubt>>;

    /// Shows `visit` some committed records from `offset` on, without waiting for any. `None` if the partition
    /// has no such offset.
    fn read(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
        visit: Reading<'_>,
    ) -> Result<Option<Page>, Doubt>;

    /// Aborts the open transactions of other instances that include the partition, and says how many.
    fn abort_others(&mut self, topic: &str, partition: i32) -> Result<usize, Doubt>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Bound {
    Beginning,
    /// The high watermark, which lies beyond any transaction that is still open.
    End,
}

pub(crate) type Reading<'a> = &'a mut dyn FnMut(Logged<'_>);

pub(crate) struct Page {
    /// Where to read on. It passes transaction markers, aborted records and what has been compacted away.
    pub next_offset: i64,
    /// The partition's end, or the start of its first transaction that is still open.
    pub stable_end: i64,
}

/// A committed record.
pub struct Logged<'a> {
    pub offset: i64,
    /// By its writer's clock.
    pub at: Timestamp,
    pub key: &'a [u8],
    /// A tombstone has none.
    pub value: Option<&'a [u8]>,
    /// As they are on the wire. Few readers want them.
    pub(crate) headers: &'a [u8],
}
