//! The committed state of all of an instance's tasks, with its indexes.

mod changes;
mod index;
mod rocks;
mod rows;

pub(crate) use changes::Changes;
pub(crate) use index::Place;
pub(crate) use rocks::Rocks;
pub use rows::Order;
pub(crate) use rows::{Edits, Rows, Visit};

use crate::Error;
use crate::format::{self, Marks};
use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};
use std::ops::{ControlFlow, Range};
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
    /// The key of a state that is in a queue. Holds nothing.
    Queued = 4,
    /// Nothing more, and always task 0. Holds the name of the application that last used the store.
    Application = 5,
    /// A class, a start, then the machine's key, and holds nothing. With nothing more it holds the task's counts.
    Listed = 6,
}

const PREFIX_BYTES: usize = 5;

fn row_key(row: Row, task: u32, rest: &[&[u8]], key: &mut Vec<u8>) {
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

/// A deadline and the key that has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer {
    pub at: Timestamp,
    pub key: String,
}

#[derive(Clone)]
pub(crate) struct Store(pub Arc<dyn Rows>);

impl Store {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        Ok(Self(Arc::new(Rocks::open(folder)?)))
    }

    /// The id that goes with this folder. An instance that restarts under it is the same member of its
    /// group, and ends its own open transactions at once.
    pub(crate) fn instance_id(&self) -> Result<String, Error> {
        if let Some(bytes) = self.0.get(&new_row_key(Row::Instance, 0, &[]))? {
            return format::decode(&bytes);
        }
        let (id, mut changes) = (uuid::Uuid::new_v4().simple().to_string(), Changes::new(0));
        changes.set_encoded(Row::Instance, &id);
        self.write(changes).map(|()| id)
    }

    /// Empties the first `tasks` tasks if another application has used the store. A restore would notice that
    /// too, but not one that was stopped before its first checkpoint.
    pub(crate) fn adopt(&self, application: &str, tasks: u32) -> Result<(), Error> {
        let last = self.0.get(&new_row_key(Row::Application, 0, &[]))?;
        if let Some(last) = last.map(|bytes| format::decode::<String>(&bytes)).transpose()?
            && last != application
        {
            tracing::warn!(last, "the state folder is from another application or cluster, and is rebuilt");
            (0..tasks).try_for_each(|task| self.wipe(task))?;
        }
        let mut changes = Changes::new(0);
        changes.set_encoded(Row::Application, &application);
        self.write(changes)?;
        self.sync()
    }

    /// Has every write so far outlast a crash.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.0.sync()
    }

    pub(crate) fn progress(&self, task: u32) -> Result<Option<Progress>, Error> {
        self.0.get(&new_row_key(Row::Progress, task, &[]))?.map(|bytes| format::decode(&bytes)).transpose()
    }

    pub(crate) fn state(&self, task: u32, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.0.get(&new_row_key(Row::State, task, &[key]))
    }

    /// Shows `visit` the key and stored form of each of a task's states.
    pub(crate) fn visit_states(&self, task: u32, visit: Visit<'_>) -> Result<(), Error> {
        self.visit_states_from(task, &[], visit)
    }

    pub(crate) fn visit_states_from(&self, task: u32, key: &[u8], visit: Visit<'_>) -> Result<(), Error> {
        self.scan(Row::State, task, &[key], visit)
    }

    /// Whether the index rows of these marks are there.
    pub(crate) fn has_marks(&self, task: u32, key: &[u8], marks: Marks) -> Result<bool, Error> {
        let mut wanted = Changes::new(task);
        wanted.set_marks(key, Marks::default(), marks);
        wanted.into_edits(None).iter().try_fold(true, |all, (row, _)| Ok(all && self.0.get(row)?.is_some()))
    }

    /// Up to `limit` of a task's timers, in order, from `from` to `until`; and the one after them.
    pub(crate) fn timers(
        &self,
        task: u32,
        from: &Timer,
        until: Timestamp,
        limit: usize,
    ) -> Result<(Vec<Timer>, Option<Timer>), Error> {
        let (mut due, mut next) = (Vec::new(), None);
        self.scan(
            Row::Timer,
            task,
            &[&from.at.millis().to_be_bytes(), from.key.as_bytes()],
            &mut |row, _| {
                let (at, key) = index::timed(row)?;
                let timer = Timer { at, key: String::from_utf8_lossy(key).into_owned() };
                if timer.at > until || due.len() == limit {
                    next = Some(timer);
                    return Ok(ControlFlow::Break(()));
                }
                due.push(timer);
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok((due, next))
    }

    /// The keys of a task's states that are in a queue.
    pub(crate) fn queued(&self, task: u32) -> Result<Vec<String>, Error> {
        let mut keys = Vec::new();
        self.scan(Row::Queued, task, &[], &mut |key, _| {
            keys.push(String::from_utf8_lossy(key).into_owned());
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(keys)
    }

    /// `visit` gets each row's key without its prefix.
    fn scan(&self, row: Row, task: u32, from: &[&[u8]], visit: Visit<'_>) -> Result<(), Error> {
        self.0.scan(keys_from(row, task, from), Order::Oldest, &mut |key, value| {
            visit(&key[PREFIX_BYTES..], value)
        })
    }

    /// Applies all of the changes or none. Losing the last writes to a crash is safe, because the
    /// changelog has them.
    pub(crate) fn write(&self, changes: Changes<'_>) -> Result<(), Error> {
        self.0.write(&self.edits(changes)?)
    }

    /// Faster for many states, set in the order of their keys, with no progress.
    pub(crate) fn load(&self, changes: Changes<'_>) -> Result<(), Error> {
        self.0.load(&self.edits(changes)?)
    }

    /// Only the thread that has a task writes its rows, so its counts cannot change meanwhile.
    fn edits(&self, changes: Changes<'_>) -> Result<Edits, Error> {
        let counts = changes.moves_counts().then(|| self.counts(changes.task)).transpose()?;
        Ok(changes.into_edits(counts))
    }

    /// Deletes all of a task's rows.
    pub(crate) fn wipe(&self, task: u32) -> Result<(), Error> {
        self.0.clear(
            &[Row::Progress, Row::State, Row::Timer, Row::Queued, Row::Listed]
                .map(|row| keys_from(row, task, &[])),
        )
    }
}

fn keys_from(row: Row, task: u32, from: &[&[u8]]) -> Range<Vec<u8>> {
    new_row_key(row, task, from)..new_row_key(row, task + 1, &[])
}
