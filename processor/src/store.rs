//! The seam to RocksDB. One database holds the committed state of all of an instance's tasks.

use crate::Error;
use crate::format::{self, Marks};
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DBPinnableSlice, DBRawIterator, LogLevel, Options,
    ReadOptions, WriteBatch,
};
use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;

/// The register of rows. A key is this byte, the task's number, and what is noted here. No byte is
/// ever given a second meaning.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Row {
    /// Nothing more, and always task 0. Holds the instance's id.
    Instance = 0,
    /// Nothing more. Holds a [`Progress`].
    Progress = 1,
    /// The machine's key. Holds what the changelog holds.
    State = 2,
    /// A deadline, then the machine's key. Holds nothing.
    Timer = 3,
    /// The key of a state that is in a queue. Holds nothing, and may outlive its reason.
    Queued = 4,
}

const PREFIX_BYTES: usize = 5;

fn row_key(row: Row, task: u32, rest: &[&[u8]], key: &mut Vec<u8>) {
    key.clear();
    key.push(row as u8);
    key.extend_from_slice(&task.to_be_bytes());
    rest.iter().for_each(|part| key.extend_from_slice(part));
}

fn new_row_key(row: Row, task: u32, rest: &[&[u8]]) -> Vec<u8> {
    let mut key = Vec::with_capacity(64);
    row_key(row, task, rest, &mut key);
    key
}

/// How much of its changelog a task's rows hold.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The changelog's [`crate::changelog::Checkpoint::lineage`], once one has been read.
    pub lineage: Option<u64>,
    /// Replaying the changelog from here brings the rows up to date.
    pub offset: i64,
    /// Any record after `offset` that the rows lack was written later than this.
    pub caught_up_at: Timestamp,
}

/// A deadline and the key that has it. A row may outlive the deadline that it was written for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer {
    pub at: Timestamp,
    pub key: String,
}

#[derive(Clone)]
pub(crate) struct Store {
    db: Arc<DB>,
}

impl Store {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let db = DB::open(&options(), folder)
            .map_err(|source| Error::StateFolder { path: folder.into(), source })?;
        Ok(Self { db: Arc::new(db) })
    }

    /// The id that goes with this folder. An instance that restarts under it is the same member of its
    /// group, and ends its own open transactions at once.
    pub(crate) fn instance_id(&self) -> Result<String, Error> {
        let key = new_row_key(Row::Instance, 0, &[]);
        if let Some(bytes) = self.db.get_pinned(&key)? {
            return format::decode(&bytes);
        }
        let (id, mut value) = (uuid::Uuid::new_v4().simple().to_string(), Vec::new());
        format::encode(&id, &mut value);
        self.db.put(key, value)?;
        Ok(id)
    }

    pub(crate) fn progress(&self, task: u32) -> Result<Option<Progress>, Error> {
        self.db
            .get_pinned(new_row_key(Row::Progress, task, &[]))?
            .map(|bytes| format::decode(&bytes))
            .transpose()
    }

    pub(crate) fn state(&self, task: u32, key: &str) -> Result<Option<DBPinnableSlice<'_>>, Error> {
        Ok(self.db.get_pinned(new_row_key(Row::State, task, &[key.as_bytes()]))?)
    }

    /// Up to `limit` of a task's timers, in order, from `from` to `until`; and the one after them.
    pub(crate) fn timers(
        &self,
        task: u32,
        from: &Timer,
        until: Timestamp,
        limit: usize,
    ) -> Result<(Vec<Timer>, Option<Timer>), Error> {
        let mut rows = self.scan(Row::Timer, task, &[&from.at.millis().to_be_bytes(), from.key.as_bytes()]);
        let mut due = Vec::new();
        while let Some(row) = rows.key() {
            let timer = row[PREFIX_BYTES..]
                .split_first_chunk()
                .and_then(|(at, key)| {
                    let key = str::from_utf8(key).ok()?.to_owned();
                    Some(Timer { at: Timestamp::from_millis(u64::from_be_bytes(*at)), key })
                })
                .ok_or_else(|| Error::Corrupt("a timer's row is malformed".into()))?;
            if timer.at > until || due.len() == limit {
                return Ok((due, Some(timer)));
            }
            due.push(timer);
            rows.next();
        }
        rows.status()?;
        Ok((due, None))
    }

    /// The keys of a task's states that may be in a queue.
    pub(crate) fn queued(&self, task: u32) -> Result<Vec<String>, Error> {
        let (mut rows, mut keys) = (self.scan(Row::Queued, task, &[]), Vec::new());
        while let Some(row) = rows.key() {
            keys.push(String::from_utf8_lossy(&row[PREFIX_BYTES..]).into_owned());
            rows.next();
        }
        rows.status()?;
        Ok(keys)
    }

    fn scan(&self, row: Row, task: u32, from: &[&[u8]]) -> DBRawIterator<'_> {
        let mut bounds = ReadOptions::default();
        bounds.set_iterate_upper_bound(new_row_key(row, task + 1, &[]));
        let mut rows = self.db.raw_iterator_opt(bounds);
        rows.seek(new_row_key(row, task, from));
        rows
    }

    /// Applies all of the changes or none. Losing the last writes to a power cut is safe, because the
    /// changelog has them.
    pub(crate) fn write(&self, changes: Changes<'_>) -> Result<(), Error> {
        Ok(self.db.write(changes.into_batch())?)
    }

    /// Deletes all of a task's rows.
    pub(crate) fn wipe(&self, task: u32) -> Result<(), Error> {
        let mut batch = WriteBatch::default();
        for row in [Row::Progress, Row::State, Row::Timer, Row::Queued] {
            batch.delete_range(new_row_key(row, task, &[]), new_row_key(row, task + 1, &[]));
        }
        self.db.write(batch)?;
        // Every read pays for a deleted range until it has left the memtable.
        Ok(self.db.flush()?)
    }
}

/// Changes to one task's rows. RocksDB takes them fastest in the order of their keys.
pub(crate) struct Changes<'a> {
    task: u32,
    batch: WriteBatch,
    key: Vec<u8>,
    /// Index rows come after the states, each with whether it is put or deleted.
    timers: Vec<(Timestamp, &'a [u8], bool)>,
    queued: Vec<(&'a [u8], bool)>,
}

impl<'a> Changes<'a> {
    pub(crate) fn new(task: u32) -> Self {
        Self { task, batch: WriteBatch::default(), key: Vec::new(), timers: Vec::new(), queued: Vec::new() }
    }

    pub(crate) fn set_state(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.set(Row::State, &[key], value);
    }

    /// Replaces the index rows of `old` with those of `new`.
    pub(crate) fn set_marks(&mut self, key: &'a [u8], old: Marks, new: Marks) {
        if old.deadline != new.deadline {
            self.timers.extend(old.deadline.map(|at| (at, key, false)));
            self.timers.extend(new.deadline.map(|at| (at, key, true)));
        }
        if old.queued != new.queued {
            self.queued.push((key, new.queued));
        }
    }

    fn into_batch(mut self) -> WriteBatch {
        // The sort is stable, so that the keys of one deadline stay in order.
        self.timers.sort_by_key(|&(at, ..)| at);
        for (at, key, present) in std::mem::take(&mut self.timers) {
            self.set(Row::Timer, &[&at.millis().to_be_bytes(), key], present.then_some(&[]));
        }
        for (key, present) in std::mem::take(&mut self.queued) {
            self.set(Row::Queued, &[key], present.then_some(&[]));
        }
        self.batch
    }

    pub(crate) fn set_progress(&mut self, progress: &Progress) {
        let mut value = Vec::new();
        format::encode(progress, &mut value);
        self.set(Row::Progress, &[], Some(&value));
    }

    fn set(&mut self, row: Row, rest: &[&[u8]], value: Option<&[u8]>) {
        row_key(row, self.task, rest, &mut self.key);
        match value {
            Some(value) => self.batch.put(&self.key, value),
            None => self.batch.delete(&self.key),
        }
    }
}

fn options() -> Options {
    let mut table = BlockBasedOptions::default();
    // Most reads look for a new saga's id, and find nothing.
    table.set_bloom_filter(10.0, false);
    table.set_block_size(16 << 10);
    table.set_block_cache(&Cache::new_lru_cache(16 << 20));

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(32 << 20);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(3);
    options
}
