//! Brings one task's rows up to date from the records of its changelog.

use crate::Error;
use crate::changelog::{CHECKPOINT_KEY, Checkpoint, MAX_ABSENCE};
use crate::format::{self, Marks};
use crate::store::{Changes, Progress, Store};
use sagastream_proto::Timestamp;

/// Records are gathered up to this size, so that a key which changes often is written once.
const CHUNK_BYTES: usize = 4 << 20;

const AHEAD: &str = "it holds more than its changelog does";

pub(crate) struct Replay {
    task: u32,
    store: Store,
    /// What the store held at the start.
    found: Option<Progress>,
    progress: Progress,
    checkpoint: Option<Checkpoint>,
    /// The latest value of each key. A tombstone has none.
    chunk: foldhash::HashMap<Vec<u8>, Option<Vec<u8>>>,
    chunk_bytes: usize,
    distrust: Option<&'static str>,
}

pub(crate) enum Replayed {
    /// The store is up to date. An empty changelog has no checkpoint.
    Whole(Option<Checkpoint>),
    /// The store could not be trusted, for this reason, and has been emptied.
    Wiped(&'static str),
}

impl Replay {
    pub(crate) fn start(task: u32, store: Store, now: Timestamp) -> Result<Self, Error> {
        let found = store.progress(task)?;
        let progress = found.unwrap_or(Progress { lineage: None, offset: 0, caught_up_at: now });
        Ok(Self {
            task,
            store,
            found,
            progress,
            checkpoint: None,
            chunk: foldhash::HashMap::default(),
            chunk_bytes: 0,
            distrust: None,
        })
    }

    /// Where to start reading. It is at or before the last checkpoint, so that one is always read.
    pub(crate) fn first_offset(&self) -> i64 {
        self.found.map_or(0, |found| found.offset)
    }

    /// Whether the rest of the changelog need not be read, because the store will be wiped.
    pub(crate) fn is_futile(&self) -> bool {
        self.distrust.is_some()
    }

    pub(crate) fn apply(
        &mut self,
        offset: i64,
        key: &[u8],
        value: Option<&[u8]>,
        now: Timestamp,
    ) -> Result<(), Error> {
        if self
            .found
            .is_some_and(|found| offset > found.offset && now.since(found.caught_up_at) > MAX_ABSENCE)
        {
            self.distrust = Some("it has been behind for so long that it may have missed deletions");
        }
        // The client starts again from the beginning when it is asked for an offset past the end.
        if offset < self.first_offset() {
            self.distrust = Some(AHEAD);
        }
        self.progress.offset = offset;
        if key == CHECKPOINT_KEY {
            let checkpoint = Checkpoint::decode(value.unwrap_or_default())?;
            if *self.progress.lineage.get_or_insert(checkpoint.lineage) != checkpoint.lineage {
                self.distrust = Some("it was built from another changelog");
            }
            self.checkpoint = Some(checkpoint);
        } else {
            self.chunk_bytes += key.len() + value.map_or(0, <[u8]>::len);
            self.chunk.insert(key.into(), value.map(Vec::from));
        }
        if self.chunk_bytes > CHUNK_BYTES && !self.is_futile() { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<(), Error> {
        let mut rows: Vec<_> = self.chunk.drain().collect();
        rows.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let mut changes = Changes::new(self.task);
        for (key, value) in &rows {
            changes.set_state(key, value.as_deref());
            // Index rows of the key's last state stay until they are next read, which saves reading it now.
            let marks = value.as_deref().map(format::decode_marks).transpose()?.unwrap_or_default();
            changes.set_marks(key, Marks::default(), marks);
        }
        changes.set_progress(&self.progress);
        self.chunk_bytes = 0;
        self.store.write(changes)
    }

    /// Call once the changelog has been read to its end, or reading it is futile.
    pub(crate) fn finish(mut self, now: Timestamp) -> Result<Replayed, Error> {
        let ahead = self.found.is_some() && self.checkpoint.is_none();
        if let Some(reason) = self.distrust.or(ahead.then_some(AHEAD)) {
            self.store.wipe(self.task)?;
            return Ok(Replayed::Wiped(reason));
        }
        if self.checkpoint.is_some() {
            self.progress.caught_up_at = now;
            self.write()?;
        } else if !self.chunk.is_empty() {
            return Err(Error::Corrupt(format!(
                "partition {} of the changelog has no checkpoint",
                self.task
            )));
        }
        Ok(Replayed::Whole(self.checkpoint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_is_wiped_if_its_changelog_was_cut_short_or_it_was_long_behind() {
        let (folder, now) = (tempfile::tempdir().unwrap(), Timestamp::now());
        let (store, mut checkpoint) = (Store::open(folder.path()).unwrap(), Vec::new());
        format::encode(&Checkpoint { lineage: 1, inputs: Vec::new() }, &mut checkpoint);
        let is_wiped = |offset, now| {
            let mut replay = Replay::start(0, store.clone(), now).unwrap();
            replay.apply(offset, CHECKPOINT_KEY, Some(&checkpoint), now).unwrap();
            matches!(replay.finish(now).unwrap(), Replayed::Wiped(_))
        };
        assert!(!is_wiped(10, now));
        assert!(is_wiped(5, now));
        assert!(!is_wiped(5, now));
        let later = now + MAX_ABSENCE * 2;
        assert!(!is_wiped(5, later));
        assert!(is_wiped(6, later + MAX_ABSENCE * 2));
    }
}
