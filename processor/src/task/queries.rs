//! Reading a task's committed states, and waiting for them to change.

use super::Task;
use crate::board::Query;
use crate::{Error, Machine};

/// For each task. A further query is dropped unless its first answer will do.
const MAX_WATCHED_KEYS: usize = 10_000;

/// The queries that wait for a change.
pub(super) struct Watchers<M: Machine> {
    by_key: foldhash::HashMap<String, Vec<Query<M>>>,
    /// Those whose keys the transaction under way changes.
    stirred: Vec<Query<M>>,
}

impl<M: Machine> Watchers<M> {
    pub(super) fn new() -> Self {
        Self { by_key: foldhash::HashMap::default(), stirred: Vec::new() }
    }

    pub(super) fn stir(&mut self, key: &str) {
        if !self.by_key.is_empty() {
            self.stirred.extend(self.by_key.remove(key).into_iter().flatten());
        }
    }

    pub(super) fn forget_abandoned(&mut self) {
        self.by_key.retain(|_, queries| {
            queries.retain(|query| query.asker.strong_count() > 0);
            !queries.is_empty()
        });
    }
}

impl<M: Machine> Task<M> {
    /// Not to be called between [`Task::step`] and [`Task::committed`], when states are not committed.
    pub(crate) fn answer(&mut self, mut query: Query<M>) -> Result<(), Error> {
        let handle = self.cache.load(&query.key)?;
        let is_content = (query.answer)(&self.program.machine, self.cache.get_mut(handle).1.as_ref());
        if !is_content && self.watchers.by_key.len() < MAX_WATCHED_KEYS {
            self.watchers.by_key.entry(query.key.clone()).or_default().push(query);
        }
        Ok(())
    }

    pub(super) fn answer_stirred(&mut self) -> Result<(), Error> {
        std::mem::take(&mut self.watchers.stirred).into_iter().try_for_each(|query| self.answer(query))
    }
}
