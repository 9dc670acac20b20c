//! One partition: records, transaction markers, and the gaps that compaction leaves.

use bytes::Bytes;
use sagastream_proto::Timestamp;
use sagastream_transport::Origin;
use std::collections::BTreeSet;
use std::time::Duration;

#[derive(Clone, Default)]
pub(crate) struct Record {
    pub key: Bytes,
    pub value: Option<Bytes>,
    pub written_at: Timestamp,
    /// Where a forwarded record was first written.
    pub origin: Option<Box<Origin>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// This producer's marker is yet to come.
    Open(usize),
    Committed,
    Aborted,
}

/// A marker takes an offset, and has no entry.
struct Entry {
    offset: i64,
    fate: Fate,
    record: Record,
}

#[derive(Default)]
pub(crate) struct Partition {
    pub start: i64,
    /// The high watermark.
    pub end: i64,
    /// The last stable offset.
    pub stable_end: i64,
    entries: Vec<Entry>,
}

impl Partition {
    /// Returns the record's offset. Without a producer it is in no transaction.
    pub(crate) fn append(&mut self, producer: Option<usize>, record: Record) -> i64 {
        let offset = self.end;
        self.entries.push(Entry { offset, fate: producer.map_or(Fate::Committed, Fate::Open), record });
        self.end += 1;
        if producer.is_none() && self.stable_end == offset {
            self.stable_end = self.end;
        }
        offset
    }

    pub(crate) fn write_marker(&mut self, producer: usize, commits: bool) {
        self.end += 1;
        let unstable = self.index_of(self.stable_end);
        self.stable_end = self.end;
        for entry in &mut self.entries[unstable..] {
            match entry.fate {
                Fate::Open(writer) if writer == producer => {
                    entry.fate = if commits { Fate::Committed } else { Fate::Aborted }
                }
                Fate::Open(_) => self.stable_end = self.stable_end.min(entry.offset),
                _ => {}
            }
        }
    }

    /// The stable records at these offsets.
    pub(super) fn read(
        &self,
        from: i64,
        to: i64,
        with_aborted: bool,
    ) -> impl Iterator<Item = (i64, &Record)> {
        let entries = self.entries[self.index_of(from)..].iter();
        (entries.take_while(move |entry| entry.offset < to))
            .filter(move |entry| with_aborted || entry.fate == Fate::Committed)
            .map(|entry| (entry.offset, &entry.record))
    }

    /// Keeps only the last committed record of each key before `until`. Returns how many tombstones expired.
    pub(crate) fn compact(&mut self, until: i64, retention: Duration, now: Timestamp) -> usize {
        let rest = self.entries.split_off(self.index_of(until.min(self.stable_end)));
        let (mut keys, mut expired) = (BTreeSet::new(), 0);
        self.entries.reverse();
        self.entries.retain(|Entry { fate, record, .. }| {
            let is_last = *fate == Fate::Committed && keys.insert(record.key.clone());
            let expires = is_last && record.value.is_none() && now.since(record.written_at) >= retention;
            expired += usize::from(expires);
            is_last && !expires
        });
        self.entries.reverse();
        self.entries.extend(rest);
        expired
    }

    pub(crate) fn delete_before(&mut self, offset: i64) {
        self.entries.drain(..self.index_of(offset));
        self.start = offset;
    }

    fn index_of(&self, offset: i64) -> usize {
        self.entries.partition_point(|entry| entry.offset < offset)
    }
}
