//! A task's states: those in use in memory, the rest in the store.
//!
//! The machine changes states in place here. If their transaction fails the whole cache is thrown
//! away, so nothing uncommitted is ever read or stored.

use crate::format::{self, Marks};
use crate::store::{Changes, Progress, Store, Timer};
use crate::{Error, Machine};
use indexmap::IndexMap;
use sagastream_proto::Timestamp;

/// What an entry costs beside its state.
const ENTRY_BYTES: usize = 600;

pub(crate) struct Cache<M: Machine> {
    task: u32,
    store: Store,
    entries: IndexMap<Box<str>, Entry<M::State>, foldhash::fast::RandomState>,
    /// The entries that the transaction under way has changed.
    unlogged: Vec<usize>,
    /// Those of the last transaction that are not expected to change again.
    over: Vec<usize>,
    len_bytes: usize,
    /// No timer comes before this one, which may itself be stale.
    first_timer: Option<Timer>,
}

struct Entry<S> {
    /// Boxed, so that the table's spare room is small.
    state: Box<Option<S>>,
    /// Those that have index rows in the store.
    stored_marks: Marks,
    /// The size of the state when it was last read or logged.
    len_bytes: usize,
    age: Age,
}

impl<S> Entry<S> {
    fn state(&self) -> Option<&S> {
        (*self.state).as_ref()
    }
}

type Keyed<'a, S> = (&'a Box<str>, &'a Entry<S>);

#[derive(Clone, Copy, PartialEq)]
enum Age {
    /// Changed by the transaction under way.
    Unlogged,
    /// Changed since the last write to the store.
    Recent,
    /// Changed before the last write to the store, and left out of it.
    Settled,
    /// The same as in the store.
    Stored,
}

/// Names an entry until the next write to the store.
#[derive(Clone, Copy)]
pub(crate) struct Handle(usize);

impl<M: Machine> Cache<M> {
    pub(crate) fn new(task: u32, store: Store) -> Self {
        let first_timer = Some(Timer { at: Timestamp::default(), key: String::new() });
        Self {
            task,
            store,
            entries: IndexMap::default(),
            unlogged: Vec::new(),
            over: Vec::new(),
            len_bytes: 0,
            first_timer,
        }
    }

    pub(crate) fn load(&mut self, key: &str) -> Result<Handle, Error> {
        if let Some(index) = self.entries.get_index_of(key) {
            return Ok(Handle(index));
        }
        let mut entry =
            Entry { state: Box::new(None), stored_marks: Marks::default(), len_bytes: 0, age: Age::Stored };
        if let Some(bytes) = self.store.state(self.task, key.as_bytes())? {
            let (stored_marks, state) = format::decode_state::<M>(&bytes)?;
            (*entry.state, entry.stored_marks, entry.len_bytes) = (Some(state), stored_marks, bytes.len());
        }
        self.len_bytes += ENTRY_BYTES + entry.len_bytes;
        Ok(Handle(self.entries.insert_full(key.into(), entry).0))
    }

    /// Shows `visit` each stored state that is in a queue.
    pub(crate) fn visit_queued(&self, mut visit: impl FnMut(&str, &M::State)) -> Result<(), Error> {
        for key in self.store.queued(self.task)? {
            if let Some(bytes) = self.store.state(self.task, key.as_bytes())? {
                visit(&key, &format::decode_state::<M>(&bytes)?.1);
            }
        }
        Ok(())
    }

    pub(crate) fn get_mut(&mut self, handle: Handle) -> (&str, &mut Option<M::State>) {
        let (key, entry) = self.entries.get_index_mut(handle.0).expect("a handle is of this cache");
        (key, &mut entry.state)
    }

    /// Notes that the entry changed, and returns about how many bytes that adds to the transaction.
    pub(crate) fn mark_changed(&mut self, handle: Handle) -> usize {
        let entry = &mut self.entries[handle.0];
        if std::mem::replace(&mut entry.age, Age::Unlogged) == Age::Unlogged {
            return 0;
        }
        self.unlogged.push(handle.0);
        entry.len_bytes
    }

    /// Hands each changed key to `log`, with a function that appends its value. `log` returns the length.
    pub(crate) fn log_changes(&mut self, mut log: impl FnMut(&str, &dyn Fn(&mut Vec<u8>)) -> usize) {
        let mut earliest = None;
        for index in self.unlogged.drain(..) {
            let (key, entry) = self.entries.get_index_mut(index).expect("entries stay during a transaction");
            let marks = Marks::of::<M>(entry.state());
            let len_bytes = log(key, &|out| format::encode_state(marks, entry.state(), out));
            if marks.listing.map_or(entry.state.is_none(), |listing| M::is_over(listing.class)) {
                self.over.push(index);
            }
            self.len_bytes = self.len_bytes + len_bytes - entry.len_bytes;
            (entry.len_bytes, entry.age) = (len_bytes, Age::Recent);
            earliest = earlier(earliest, marks.deadline);
        }
        self.expect_timer(earliest);
    }

    /// No deadline comes before this time.
    pub(crate) fn first_deadline(&self) -> Option<Timestamp> {
        self.first_timer.as_ref().map(|timer| timer.at)
    }

    /// The entries whose deadline is not after `as_of`, of which at most `limit` are read from the
    /// store. Each must be given a later deadline or [`Cache::postpone`]d.
    pub(crate) fn take_due(&mut self, as_of: Timestamp, limit: usize) -> Result<Vec<Handle>, Error> {
        let Some(first) = self.first_timer.take() else { return Ok(Vec::new()) };
        let (timers, mut next) = self.store.timers(self.task, &first, as_of, limit)?;
        let room_bytes = self.len_bytes + crate::task::MAX_STEP_BYTES;
        for timer in &timers {
            if self.len_bytes > room_bytes {
                next = Some(timer.clone());
                break;
            }
            self.load(&timer.key)?;
        }
        self.first_timer = next;

        let (mut due, mut earliest) = (Vec::new(), None);
        for (index, entry) in self.entries.values().enumerate() {
            match entry.state().and_then(M::deadline) {
                Some(deadline) if deadline <= as_of => due.push(Handle(index)),
                later => earliest = earlier(earliest, later),
            }
        }
        self.expect_timer(earliest);
        Ok(due)
    }

    /// Has [`Cache::take_due`] find the entry again.
    pub(crate) fn postpone(&mut self, handle: Handle) {
        self.expect_timer(self.entries[handle.0].state().and_then(M::deadline));
    }

    fn expect_timer(&mut self, deadline: Option<Timestamp>) {
        if let Some(at) = deadline.filter(|&at| self.first_deadline().is_none_or(|first| at <= first)) {
            self.first_timer = Some(Timer { at, key: String::new() });
        }
    }

    pub(crate) fn len_bytes(&self) -> usize {
        self.len_bytes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Moves to the store the states that the last transaction has ended.
    pub(crate) fn write_over(&mut self) -> Result<(), Error> {
        if self.over.is_empty() {
            return Ok(());
        }
        self.over.sort_unstable();
        self.write(self.over.iter().filter_map(|&index| self.entries.get_index(index)).collect(), None)?;
        while let Some((_, entry)) = self.over.pop().and_then(|index| self.entries.swap_remove_index(index)) {
            self.len_bytes -= ENTRY_BYTES + entry.len_bytes;
        }
        Ok(())
    }

    fn write(&self, mut entries: Vec<Keyed<'_, M::State>>, progress: Option<&Progress>) -> Result<(), Error> {
        debug_assert!(self.unlogged.is_empty(), "only committed state is stored");
        entries.sort_unstable_by_key(|&(key, _)| key);
        let (mut changes, mut value) = (Changes::new(self.task), Vec::new());
        changes.reserve(entries.iter().map(|(key, entry)| entry.len_bytes + 3 * key.len() + 64).sum());
        for (key, entry) in entries {
            let (state, marks) = (entry.state(), Marks::of::<M>(entry.state()));
            value.clear();
            format::encode_state(marks, state, &mut value);
            changes.set_state(key.as_bytes(), state.is_some().then_some(&value));
            changes.set_marks(key.as_bytes(), entry.stored_marks, marks);
        }
        if let Some(progress) = progress {
            changes.set_progress(progress);
        }
        self.store.write(changes)
    }

    /// Moves to the store the states that have not changed since the last call, so that a saga which
    /// keeps moving is written once, at its end. `progress` must be as of that last call.
    pub(crate) fn write_settled(&mut self, progress: Option<&Progress>) -> Result<(), Error> {
        let settled = self.entries.iter().filter(|(_, entry)| entry.age == Age::Settled);
        self.write(settled.collect(), progress)?;
        self.len_bytes = 0;
        self.entries.retain(|_, entry| {
            let recent = entry.age == Age::Recent;
            entry.age = Age::Settled;
            self.len_bytes += if recent { ENTRY_BYTES + entry.len_bytes } else { 0 };
            recent
        });
        self.entries.shrink_to(2 * self.entries.len());
        Ok(())
    }
}

fn earlier(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}
