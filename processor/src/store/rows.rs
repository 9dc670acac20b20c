//! The seam to RocksDB: sorted rows of bytes. `rocks.rs` is the real side, and the simulation has another.

use crate::Error;
use std::ops::{ControlFlow, Range};

pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, Error>;

/// The direction of a scan. In the index, where keys begin with a time, the oldest come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Oldest,
    Newest,
}

pub(crate) trait Rows: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error>;

    /// Shows `visit` the key and value of each row in the range, in order.
    fn scan(&self, keys: Range<Vec<u8>>, order: Order, visit: Visit<'_>) -> Result<(), Error>;

    /// Applies all of the edits or none. A crash can lose the last writes, but never an earlier one alone.
    fn write(&self, edits: &Edits) -> Result<(), Error>;

    /// Has every write so far outlast a crash.
    fn sync(&self) -> Result<(), Error>;

    /// A write of many edits, whose keys ascend. It can outlast a crash that loses earlier writes to
    /// other keys.
    fn load(&self, edits: &Edits) -> Result<(), Error>;

    /// Deletes all the rows in these ranges, or none.
    fn clear(&self, ranges: &[Range<Vec<u8>>]) -> Result<(), Error>;
}

/// Rows to put or delete, in one buffer.
#[derive(Default)]
pub(crate) struct Edits {
    bytes: Vec<u8>,
    entries: Vec<(Range<usize>, Option<usize>)>,
}

impl Edits {
    pub(crate) fn len_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn reserve(&mut self, len_bytes: usize) {
        self.bytes.reserve(len_bytes);
    }

    /// `write_key` appends the row's key. No value deletes the row.
    pub(crate) fn set(&mut self, write_key: impl FnOnce(&mut Vec<u8>), value: Option<&[u8]>) {
        let start = self.bytes.len();
        write_key(&mut self.bytes);
        let key = start..self.bytes.len();
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.entries.push((key, value.map(|_| self.bytes.len())));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let row = |(key, value_end): &(Range<usize>, Option<usize>)| {
            (&self.bytes[key.clone()], value_end.map(|end| &self.bytes[key.end..end]))
        };
        self.entries.iter().map(row)
    }
}
