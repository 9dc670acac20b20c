//! Changes to one task's states, and those to its indexes that follow from them.

use super::index::Counts;
use super::{Edits, Progress, Row, row_key};
use crate::format::{self, Marks};
use sagastream_proto::Timestamp;
use serde::Serialize;

/// An index row's time and key, and whether it is put or deleted.
type Timed<'a> = (Timestamp, &'a [u8], bool);

/// RocksDB takes changes fastest in the order of their keys, so index rows are kept back and sorted.
pub(crate) struct Changes<'a> {
    pub(super) task: u32,
    edits: Edits,
    timers: Vec<Timed<'a>>,
    queued: Vec<(&'a [u8], bool)>,
    /// By class.
    listed: Vec<(u128, Vec<Timed<'a>>)>,
}

impl<'a> Changes<'a> {
    pub(crate) fn new(task: u32) -> Self {
        Self { task, edits: Edits::default(), timers: Vec::new(), queued: Vec::new(), listed: Vec::new() }
    }

    /// Makes room for rows of this size in all.
    pub(crate) fn reserve(&mut self, len_bytes: usize) {
        self.edits.reserve(len_bytes);
    }

    pub(crate) fn set_state(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.set(Row::State, &[key], value);
    }

    /// Replaces the index rows of `old`, which must be those that the store has, with those of `new`.
    pub(crate) fn set_marks(&mut self, key: &'a [u8], old: Marks, new: Marks) {
        if old.deadline != new.deadline {
            self.timers.extend(old.deadline.map(|at| (at, key, false)));
            self.timers.extend(new.deadline.map(|at| (at, key, true)));
        }
        if old.queued != new.queued {
            self.queued.push((key, new.queued));
        }
        if old.listing != new.listing {
            for (listing, present) in [(old.listing, false), (new.listing, true)] {
                let Some(listing) = listing else { continue };
                let index = self.listed.binary_search_by_key(&listing.class, |&(class, _)| class);
                let index = index.inspect_err(|&at| self.listed.insert(at, (listing.class, Vec::new())));
                self.listed[index.unwrap_or_else(|at| at)].1.push((listing.started_at, key, present));
            }
        }
    }

    pub(super) fn moves_counts(&self) -> bool {
        !self.listed.is_empty()
    }

    /// Given the task's counts so far, it includes the new ones.
    pub(super) fn into_edits(mut self, counts: Option<Counts>) -> Edits {
        // The sorts are stable, so that the keys of one time stay in order.
        self.timers.sort_by_key(|&(at, ..)| at);
        for (at, key, present) in std::mem::take(&mut self.timers) {
            self.set(Row::Timer, &[&at.millis().to_be_bytes(), key], present.then_some(&[]));
        }
        for (key, present) in std::mem::take(&mut self.queued) {
            self.set(Row::Queued, &[key], present.then_some(&[]));
        }
        if let Some(mut counts) = counts {
            for (class, rows) in &self.listed {
                *counts.entry(*class).or_default() +=
                    rows.iter().map(|&(.., present)| if present { 1 } else { -1 }).sum::<i64>();
            }
            counts.retain(|_, count| *count != 0);
            self.set_encoded(Row::Listed, &counts);
        }
        for (class, mut rows) in std::mem::take(&mut self.listed) {
            rows.sort_by_key(|&(at, ..)| at);
            for (at, key, present) in rows {
                let rest = (class.to_be_bytes(), at.millis().to_be_bytes());
                self.set(Row::Listed, &[&rest.0, &rest.1, key], present.then_some(&[]));
            }
        }
        self.edits
    }

    pub(crate) fn set_progress(&mut self, progress: &Progress) {
        self.set_encoded(Row::Progress, progress);
    }

    pub(super) fn set_encoded(&mut self, row: Row, value: &impl Serialize) {
        let mut bytes = Vec::new();
        format::encode(value, &mut bytes);
        self.set(row, &[], Some(&bytes));
    }

    fn set(&mut self, row: Row, rest: &[&[u8]], value: Option<&[u8]>) {
        self.edits.set(|key| row_key(row, self.task, rest, key), value);
    }
}
