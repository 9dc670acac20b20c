//! Reading the index of a task's keys, which is sorted by class and then by start.

use super::{Order, PREFIX_BYTES, Row, Store, new_row_key};
use crate::{Error, format};
use sagastream_proto::Timestamp;
use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

/// How many keys each class has. No count is zero.
pub(crate) type Counts = BTreeMap<u128, i64>;

/// A place among a class's keys: a start, and a key.
pub(crate) type Place<'a> = (Timestamp, &'a [u8]);

impl Store {
    pub(crate) fn counts(&self, task: u32) -> Result<Counts, Error> {
        let bytes = self.0.get(&new_row_key(Row::Listed, task, &[]))?;
        bytes.map_or(Ok(Counts::new()), |bytes| format::decode(&bytes))
    }

    /// Shows `visit` a class's keys between two places.
    pub(crate) fn visit_listed(
        &self,
        task: u32,
        class: u128,
        places: Range<Place<'_>>,
        order: Order,
        mut visit: impl FnMut(Place<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        if places.is_empty() {
            return Ok(());
        }
        let row_of = |(at, key): Place<'_>| {
            new_row_key(Row::Listed, task, &[&class.to_be_bytes(), &at.millis().to_be_bytes(), key])
        };
        self.0.scan(row_of(places.start)..row_of(places.end), order, &mut |row, _| {
            Ok(visit(timed(&row[PREFIX_BYTES + size_of_val(&class)..])?))
        })
    }
}

/// Reads a time, and the key after it.
pub(super) fn timed(row: &[u8]) -> Result<Place<'_>, Error> {
    let (at, key) =
        row.split_first_chunk().ok_or_else(|| Error::Corrupt("an index row is malformed".into()))?;
    Ok((Timestamp::from_millis(u64::from_be_bytes(*at)), key))
}
