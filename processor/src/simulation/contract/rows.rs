//! The promises of [`Rows`]. Keys have the store's prefix of five bytes, by which RocksDB splits a load.

use crate::store::{Edits, Order, Rows};
use anyhow::Result;
use std::ops::{ControlFlow, Range};

/// `key=value` puts a row, and a key alone deletes it.
fn edits(rows: &[&str]) -> Edits {
    let mut edits = Edits::default();
    for row in rows {
        let (key, value) = row.split_once('=').map_or((*row, None), |(key, value)| (key, Some(value)));
        edits.set(|bytes| bytes.extend(key.bytes()), value.map(str::as_bytes));
    }
    edits
}

fn keys(range: Range<&str>) -> Range<Vec<u8>> {
    range.start.into()..range.end.into()
}

fn scan(rows: &impl Rows, range: Range<&str>, limit: usize) -> Result<Vec<String>> {
    scan_in(rows, range, Order::Oldest, limit)
}

fn scan_in(rows: &impl Rows, range: Range<&str>, order: Order, limit: usize) -> Result<Vec<String>> {
    let mut found = Vec::new();
    rows.scan(keys(range), order, &mut |key, value| {
        // A comparison reads rows during a scan.
        assert_eq!(rows.get(key)?.as_deref(), Some(value));
        found.push(format!("{}={}", key.escape_ascii(), value.escape_ascii()));
        Ok(if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Ok(found)
}

fn all(rows: &impl Rows) -> Result<Vec<String>> {
    scan(rows, "a".."z", usize::MAX)
}

pub(super) fn the_last_edit_of_a_row_counts(rows: &mut impl Rows) -> Result<()> {
    rows.write(&edits(&["state1=a", "state2=a", "state3=a"]))?;
    rows.write(&edits(&["state1", "state1=b", "state2=b", "state2", "state4=", "state5"]))?;
    assert_eq!(all(rows)?, ["state1=b", "state3=a", "state4="]);
    assert_eq!(rows.get(b"state2")?, None);
    Ok(())
}

pub(super) fn a_scan_keeps_to_its_range_in_order_and_can_stop(rows: &mut impl Rows) -> Result<()> {
    rows.write(&edits(&["state3=", "state20=", "state1=", "state2=", "timer1="]))?;
    assert_eq!(scan(rows, "state2".."timer1", 9)?, ["state2=", "state20=", "state3="]);
    assert_eq!(scan(rows, "state".."z", 2)?, ["state1=", "state2="]);
    assert!(scan(rows, "state4".."state9", 9)?.is_empty());
    assert_eq!(scan_in(rows, "state2".."state3", Order::Newest, 9)?, ["state20=", "state2="]);
    Ok(())
}

pub(super) fn a_bulk_load_replaces_and_deletes_like_a_write(rows: &mut impl Rows) -> Result<()> {
    rows.write(&edits(&["state1=a", "state2=a", "state3=a"]))?;
    rows.load(&edits(&[]))?;
    rows.load(&edits(&["state1=b", "state2", "state4=b", "state5=b", "timer1="]))?;
    rows.load(&edits(&["state4=c"]))?;
    rows.write(&edits(&["state5=d"]))?;
    assert_eq!(all(rows)?, ["state1=b", "state3=a", "state4=c", "state5=d", "timer1="]);
    Ok(())
}

pub(super) fn a_bulk_load_out_of_order_is_refused(rows: &mut impl Rows) -> Result<()> {
    assert!(rows.load(&edits(&["state2=", "state1="])).is_err());
    assert!(rows.load(&edits(&["state1=", "state1="])).is_err());
    assert!(all(rows)?.is_empty());
    Ok(())
}

pub(super) fn a_clearing_deletes_its_ranges_alone(rows: &mut impl Rows) -> Result<()> {
    rows.write(&edits(&["state1=", "state2=", "state3="]))?;
    rows.load(&edits(&["timer1=", "timer2="]))?;
    rows.clear(&[keys("state2".."state3"), keys("timer".."timer2")])?;
    assert_eq!(all(rows)?, ["state1=", "state3=", "timer2="]);
    rows.write(&edits(&["state2=again"]))?;
    assert_eq!(rows.get(b"state2")?, Some(b"again".into()));
    Ok(())
}
