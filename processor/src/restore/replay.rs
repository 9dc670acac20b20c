//! Brings one task's rows up to date from its changelog, a chunk at a time.

use crate::Error;
use crate::changelog::{CHECKPOINT_KEY, Checkpoint, MAX_ABSENCE};
use crate::format;
use crate::log::{Log, Logged};
use crate::store::{Changes, Progress, Store};
use foldhash::quality::FixedState;
use sagastream_proto::Timestamp;
use smallvec::SmallVec;
use std::hash::BuildHasher;
use std::ops::ControlFlow;

/// The latest values are gathered up to this size, so that a key which changes often is written once. Tests get
/// there with a few records.
const CHUNK_BYTES: usize = if cfg!(test) { 1 << 10 } else { 10 << 20 };

/// A turn ends after reading this much, even if it was all about a few keys.
const MAX_READ_BYTES: usize = 8 * CHUNK_BYTES;

/// From this size a chunk is loaded in bulk.
const BULK_BYTES: usize = CHUNK_BYTES / 4;

const AHEAD: &str = "it holds more than its changelog does";

pub(crate) struct Replay {
    task: u32,
    store: Store,
    /// What the store held at the start.
    found: Option<Progress>,
    progress: Progress,
    next_offset: i64,
    end_offset: i64,
    checkpoint: Option<Checkpoint>,
    /// If the store was empty at the start, a hash of each key that it has been given. No other key needs to be
    /// looked up for its old index rows.
    stored: Option<foldhash::HashSet<u32>>,
    /// How many records it has read.
    pub records: u64,
}

pub(crate) enum Replayed {
    /// There is more to read.
    Partly,
    /// A transaction that is still open comes next.
    Blocked,
    Wholly,
    /// The store could not be trusted, for this reason, and has been emptied.
    Wiped(&'static str),
}

/// The latest value of each key. A tombstone's is empty.
#[derive(Default)]
struct Chunk {
    /// Most keys fit inline, so that finding and sorting them follows no pointer.
    values: foldhash::HashMap<SmallVec<[u8; 40]>, Vec<u8>>,
    len_bytes: usize,
    read_bytes: usize,
}

impl Chunk {
    fn set(&mut self, key: &[u8], value: &[u8]) {
        if let Some(latest) = self.values.get_mut(key) {
            self.len_bytes = self.len_bytes + value.len() - latest.len();
            value.clone_into(latest);
        } else {
            // A state grows a little as it goes on.
            let mut latest = Vec::with_capacity(value.len() + value.len() / 4);
            latest.extend_from_slice(value);
            self.values.insert(SmallVec::from_slice(key), latest);
            self.len_bytes += key.len() + value.len();
        }
    }
}

impl Replay {
    /// It starts at or before the last checkpoint, so that one is always read.
    pub(crate) fn start(task: u32, store: Store, now: Timestamp) -> Result<Self, Error> {
        let (found, mut has_states) = (store.progress(task)?, false);
        if found.is_none() {
            store.visit_states(task, &mut |_, _| {
                has_states = true;
                Ok(ControlFlow::Break(()))
            })?;
        }
        // Nothing says which changelog those are from, or how old they are.
        if has_states {
            store.wipe(task)?;
        }
        let progress = found.unwrap_or(Progress { lineage: None, offset: 0, caught_up_at: now });
        let next_offset = progress.offset;
        Ok(Self {
            task,
            store,
            found,
            progress,
            next_offset,
            end_offset: next_offset,
            checkpoint: None,
            stored: found.is_none().then(Default::default),
            records: 0,
        })
    }

    /// The last one read. An empty changelog has none.
    pub(crate) fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    /// If another owner has written since the end was taken, compaction may have left no checkpoint before it. The
    /// replay then goes on to the next.
    fn lacks_checkpoint(&self) -> bool {
        self.checkpoint.is_none() && self.records > 0
    }

    /// It has had every committed record before this offset.
    pub(crate) fn next_offset(&self) -> i64 {
        self.next_offset
    }

    /// At most how many records are left, as far as is known.
    pub(crate) fn records_left(&self) -> i64 {
        (self.end_offset - self.next_offset).max(0)
    }

    /// Reads and stores a chunk on the way to `end`, or else to the last record that can be read for now.
    /// It may be called again after an error that passes.
    pub(crate) fn advance(
        &mut self,
        log: &mut impl Log,
        changelog: &str,
        end: Option<i64>,
        now: Timestamp,
    ) -> Result<Replayed, Error> {
        let mut chunk = Chunk::default();
        let replayed = match self.gather(&mut chunk, log, changelog, end, now) {
            Ok(Replayed::Wholly) if end.is_some() && self.checkpoint.is_none() && self.found.is_some() => {
                Ok(Replayed::Wiped(AHEAD))
            }
            Ok(Replayed::Wholly) if end.is_some() && self.lacks_checkpoint() => {
                return Err(Error::Corrupt(format!(
                    "partition {} of {changelog} has no checkpoint",
                    self.task
                )));
            }
            Err(error) => Err(error.if_passing()?),
            replayed => replayed,
        };
        match replayed {
            Ok(Replayed::Wiped(_)) => self.store.wipe(self.task)?,
            Ok(Replayed::Wholly) => {
                self.progress.caught_up_at = now;
                self.write(chunk)?;
            }
            _ => self.write(chunk)?,
        }
        replayed
    }

    fn gather(
        &mut self,
        chunk: &mut Chunk,
        log: &mut impl Log,
        changelog: &str,
        end: Option<i64>,
        now: Timestamp,
    ) -> Result<Replayed, Error> {
        while chunk.len_bytes < CHUNK_BYTES && chunk.read_bytes < MAX_READ_BYTES {
            let (from_offset, mut past_end, mut distrust) = (self.next_offset, None, Ok(None));
            let page = log.read(changelog, self.task.cast_signed(), from_offset, &mut |record| {
                if end.is_some_and(|end| record.offset >= end) && !self.lacks_checkpoint() {
                    past_end.get_or_insert(record.offset);
                } else if matches!(distrust, Ok(None)) {
                    distrust = self.take(record, chunk, now);
                }
            });
            if let Some(reason) = distrust? {
                return Ok(Replayed::Wiped(reason));
            }
            let Some(page) = page? else {
                return match self.next_offset {
                    0 => Err(Error::ChangelogCut { changelog: changelog.to_owned(), partition: self.task }),
                    _ => Ok(Replayed::Wiped(AHEAD)),
                };
            };
            self.end_offset = match end {
                Some(end) if self.lacks_checkpoint() => end.max(page.stable_end),
                end => end.unwrap_or(page.stable_end),
            };
            self.next_offset = past_end.unwrap_or(page.next_offset);
            if self.next_offset >= self.end_offset {
                return Ok(Replayed::Wholly);
            } else if self.next_offset <= from_offset {
                return Ok(Replayed::Blocked);
            }
        }
        Ok(Replayed::Partly)
    }

    /// Returns why the store cannot be trusted, if this record shows it.
    fn take(
        &mut self,
        record: Logged<'_>,
        chunk: &mut Chunk,
        now: Timestamp,
    ) -> Result<Option<&'static str>, Error> {
        let (offset, key, value) = (record.offset, record.key, record.value.unwrap_or_default());
        if offset > self.progress.offset && now.since(self.progress.caught_up_at) > MAX_ABSENCE {
            return Ok(Some("it has been behind for so long that it may have missed deletions"));
        }
        (self.progress.offset, self.next_offset, self.records) = (offset, offset + 1, self.records + 1);
        chunk.read_bytes += key.len() + value.len();
        if key != CHECKPOINT_KEY {
            chunk.set(key, value);
            return Ok(None);
        }
        let lineage = self.checkpoint.insert(Checkpoint::decode(value)?).lineage;
        let is_foreign = *self.progress.lineage.get_or_insert(lineage) != lineage;
        Ok(is_foreign.then_some("it was built from another changelog"))
    }

    fn write(&mut self, chunk: Chunk) -> Result<(), Error> {
        if self.records == 0 {
            return Ok(());
        }
        let marks =
            |value: Option<&[u8]>| value.map(format::decode_marks).transpose().map(Option::unwrap_or_default);
        let is_bulk = chunk.len_bytes >= BULK_BYTES;
        let mut rows = Vec::from_iter(chunk.values);
        rows.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let mut changes = Changes::new(self.task);
        changes.reserve(chunk.len_bytes + rows.iter().map(|(key, _)| 2 * key.len() + 64).sum::<usize>());
        for (key, value) in &rows {
            let value = Some(&value[..]).filter(|value| !value.is_empty());
            let hash = FixedState::default().hash_one(key) as u32;
            let is_new = self.stored.as_mut().is_some_and(|stored| stored.insert(hash));
            let old = if is_new { None } else { self.store.state(self.task, key)? };
            changes.set_state(key, value);
            changes.set_marks(key, marks(old.as_deref())?, marks(value)?);
        }
        if is_bulk {
            self.store.load(std::mem::replace(&mut changes, Changes::new(self.task)))?;
        }
        changes.set_progress(&self.progress);
        self.store.write(changes)
    }
}
