//! One task's store by itself, for the benchmarks.

use crate::cache::Cache;
use crate::store::Store;
use crate::{Error, Machine};
use std::path::Path;

/// Reads and writes states as a task does, with no changelog behind them.
pub struct Shelf(Store);

impl Shelf {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Store::open(folder).map(Self)
    }

    /// Looks each key up, and stores its state and index rows in one batch. The states must be
    /// [over](Machine::is_over).
    pub fn put<M: Machine>(&self, states: Vec<(String, M::State)>) -> Result<(), Error> {
        let (mut cache, mut logged) = (Cache::<M>::new(0, self.0.clone()), Vec::new());
        for (key, state) in states {
            let handle = cache.load(&key)?;
            *cache.get_mut(handle).1 = Some(state);
            cache.mark_changed(handle);
        }
        cache.log_changes(|_, encode| {
            logged.clear();
            encode(&mut logged);
            logged.len()
        });
        cache.write_over()
    }

    pub fn get<M: Machine>(&self, key: &str) -> Result<Option<M::State>, Error> {
        let mut cache = Cache::<M>::new(0, self.0.clone());
        let handle = cache.load(key)?;
        Ok(cache.get_mut(handle).1.take())
    }
}
