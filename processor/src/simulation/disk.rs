//! Rows in memory, with a journal so that they can be taken back to an earlier write.

use crate::Error;
use crate::store::{Edits, Order, Rows, Store, Visit};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Disk(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    rows: BTreeMap<Vec<u8>, Vec<u8>>,
    journal: Vec<Write>,
}

struct Write {
    kind: Kind,
    rows: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Load,
    /// It flushes, so no power cut loses it or anything before it.
    Clear,
}

impl Disk {
    pub(super) fn store(self: &Arc<Self>) -> Store {
        Store(Arc::<Self>::clone(self))
    }

    pub(super) fn writes(&self) -> usize {
        self.0.lock().journal.len()
    }

    /// Goes back to any earlier write, as if the folder had been restored from a snapshot.
    pub(super) fn roll_back(&self) {
        let Contents { mut journal, .. } = std::mem::take(&mut *self.0.lock());
        journal.truncate(fastrand::usize(..=journal.len()));
        journal.into_iter().for_each(|write| self.apply(write));
    }

    /// Loses the last plain writes. Bulk loads among them last, up to one that shares a key with a lost write.
    pub(super) fn cut_power(&self) {
        let Contents { mut journal, .. } = std::mem::take(&mut *self.0.lock());
        let flushed =
            journal.iter().rposition(|write| write.kind == Kind::Clear).map_or(0, |index| index + 1);
        let mut lost = Vec::new();
        for write in journal.split_off(fastrand::usize(flushed..=journal.len())) {
            if write.kind == Kind::Plain {
                lost.extend(write.rows.into_iter().map(|(key, _)| key));
            } else if write.rows.iter().any(|(key, _)| lost.contains(key)) {
                break;
            } else {
                journal.push(write);
            }
        }
        journal.into_iter().for_each(|write| self.apply(write));
    }

    fn edit(&self, kind: Kind, edits: &Edits) {
        let rows = edits.iter().map(|(key, value)| (key.to_vec(), value.map(<[u8]>::to_vec))).collect();
        self.apply(Write { kind, rows });
    }

    fn apply(&self, write: Write) {
        if write.rows.is_empty() && write.kind != Kind::Clear {
            return;
        }
        let mut contents = self.0.lock();
        for (key, value) in &write.rows {
            match value {
                Some(value) => contents.rows.insert(key.clone(), value.clone()),
                None => contents.rows.remove(key),
            };
        }
        contents.journal.push(write);
    }
}

impl Rows for Disk {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.0.lock().rows.get(key).cloned())
    }

    // `visit` may read the rows too, so it gets copies and no lock is held.
    fn scan(&self, keys: Range<Vec<u8>>, order: Order, visit: Visit<'_>) -> Result<(), Error> {
        let mut rows =
            Vec::from_iter(self.0.lock().rows.range(keys).map(|(key, value)| (key.clone(), value.clone())));
        if order == Order::Newest {
            rows.reverse();
        }
        for (key, value) in &rows {
            if visit(key, value)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn write(&self, edits: &Edits) -> Result<(), Error> {
        self.edit(Kind::Plain, edits);
        Ok(())
    }

    fn sync(&self) -> Result<(), Error> {
        self.clear(&[])
    }

    fn load(&self, edits: &Edits) -> Result<(), Error> {
        if !edits.iter().is_sorted_by(|(a, _), (b, _)| a < b) {
            return Err(Error::Corrupt("the keys of a bulk load do not ascend".into()));
        }
        self.edit(Kind::Load, edits);
        Ok(())
    }

    fn clear(&self, ranges: &[Range<Vec<u8>>]) -> Result<(), Error> {
        let is_cleared = |key: &&Vec<u8>| ranges.iter().any(|keys| keys.contains(*key));
        let rows = self.0.lock().rows.keys().filter(is_cleared).map(|key| (key.clone(), None)).collect();
        self.apply(Write { kind: Kind::Clear, rows });
        Ok(())
    }
}
