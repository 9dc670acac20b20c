//! The promises of [`Log`] and [`Producer`].

use super::clusters::Cluster;
use crate::changelog::Position;
use crate::log::{Bound, Doubt, Generation, Log, Producer};
use crate::outputs::{Address, Outputs};
use anyhow::{Result, ensure};
use sagastream_stack::PATIENCE;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Instant;

/// Records for one partition, and an offset of it. `key=value` is a record, and a key alone a tombstone. The
/// last is the checkpoint.
fn outputs(topic: &str, partition: i32, records: &[&str]) -> Outputs {
    let mut outputs = Outputs::default();
    for (index, record) in records.iter().enumerate() {
        let (key, value) = record.split_once('=').unwrap_or((record, ""));
        let is_checkpoint = index + 1 == records.len();
        let address = Address { partition: Some(partition), is_checkpoint, ..Address::default() };
        outputs.write(topic, key.as_bytes(), address, |bytes| bytes.extend(value.bytes()));
    }
    outputs.offsets.push(Position { topic: topic.into(), partition, offset: 0 });
    outputs
}

/// Offers the generation once, and then gives up.
fn commit(
    producer: &mut impl Producer,
    outputs: &Outputs,
    generation: &Arc<Generation>,
) -> Result<i64, Doubt> {
    let offered = Cell::new(Some(Arc::clone(generation)));
    producer.commit(outputs, &|| offered.take()).map(|checkpoints| checkpoints[0].1)
}

/// Commits to partition 0, and returns the checkpoint's offset.
fn write<C: Cluster>(cluster: &C, records: &[&str], generation: &Arc<Generation>) -> Result<i64> {
    let outputs = outputs(cluster.topic(), 0, records);
    Ok(cluster.connect("writer")?.commit(&outputs, &|| Some(Arc::clone(generation)))?[0].1)
}

/// Writes a record, and gives up before the offsets.
fn leave_open(cluster: &impl Cluster, instance: &str, partition: i32) -> Result<()> {
    let outputs = outputs(cluster.topic(), partition, &["open=1"]);
    assert!(cluster.connect(instance)?.commit(&outputs, &|| None).is_err());
    Ok(())
}

fn bounds(cluster: &impl Cluster, bound: Bound) -> Result<Vec<i64>> {
    let partitions = [(cluster.topic(), 0), (cluster.topic(), 1)];
    Ok(cluster.log("reader").bounds(&partitions, bound).into_iter().collect::<Result<_, _>>()?)
}

/// What partition 0 holds from `offset`, once its last stable offset is `end`. Markers follow a commit's answer.
fn read(cluster: &impl Cluster, mut offset: i64, end: i64) -> Result<Vec<String>> {
    let (mut log, mut found, began) = (cluster.log("reader"), Vec::new(), Instant::now());
    loop {
        cluster.pause();
        let page = log.read(cluster.topic(), 0, offset, &mut |record| {
            let value = record.value.map(|value| format!("={}", value.escape_ascii())).unwrap_or_default();
            found.push(format!("{} {}{value}", record.offset, record.key.escape_ascii()));
        })?;
        let page = page.expect("the offset is in range");
        offset = page.next_offset;
        if (offset, page.stable_end) == (end, end) {
            return Ok(found);
        }
        ensure!(
            page.stable_end <= end && began.elapsed() < PATIENCE,
            "the stable end is {}",
            page.stable_end
        );
    }
}

pub(super) fn a_commit_is_read_in_order_and_its_marker_takes_an_offset(
    cluster: &mut impl Cluster,
) -> Result<()> {
    let generation = cluster.next_generation()?;
    assert!(read(cluster, 0, 0)?.is_empty());
    assert_eq!(write(cluster, &["a=1", "b", "c=1"], &generation)?, 2);
    assert_eq!(write(cluster, &["a=2"], &generation)?, 4);
    assert_eq!(read(cluster, 0, 6)?, ["0 a=1", "1 b", "2 c=1", "4 a=2"]);
    assert_eq!(read(cluster, 2, 6)?, ["2 c=1", "4 a=2"]);
    assert_eq!(bounds(cluster, Bound::End)?, [6, 0]);
    Ok(())
}

pub(super) fn reads_stop_at_an_open_transaction_and_skip_it_once_aborted(
    cluster: &mut impl Cluster,
) -> Result<()> {
    let generation = cluster.next_generation()?;
    write(cluster, &["before=1"], &generation)?;
    read(cluster, 0, 2)?;
    leave_open(cluster, "crashed", 0)?;
    assert_eq!(write(cluster, &["after=1"], &generation)?, 3);
    assert_eq!(read(cluster, 0, 2)?, ["0 before=1"]);
    assert!(bounds(cluster, Bound::End)?[0] > 3, "the end lies beyond an open transaction");

    cluster.connect("crashed")?;
    assert_eq!(read(cluster, 0, 6)?, ["0 before=1", "3 after=1"]);
    assert_eq!(read(cluster, 2, 6)?, ["3 after=1"]);
    Ok(())
}

/// The member is assigned no partition of the topic whose offsets it commits: Kafka does not check that.
pub(super) fn only_a_member_in_the_latest_generation_commits(cluster: &mut impl Cluster) -> Result<()> {
    let (old, latest) = (cluster.next_generation()?, cluster.next_generation()?);
    assert_eq!(old.member_id, latest.member_id);
    let stranger = Arc::new(Generation { number: latest.number, member_id: "stranger".into() });
    for generation in [old, stranger] {
        let outputs = outputs(cluster.topic(), 0, &["zombie=1"]);
        assert!(commit(&mut cluster.connect("writer")?, &outputs, &generation).is_err());
    }
    write(cluster, &["owner=1"], &latest)?;
    assert_eq!(read(cluster, 0, 6)?, ["4 owner=1"]);
    Ok(())
}

pub(super) fn a_new_producer_fences_the_last_under_its_id(cluster: &mut impl Cluster) -> Result<()> {
    let (generation, mut old) = (cluster.next_generation()?, cluster.connect("writer")?);
    cluster.connect("writer")?;
    assert!(commit(&mut old, &outputs(cluster.topic(), 0, &["zombie=1"]), &generation).is_err());
    write(cluster, &["owner=1"], &generation)?;
    assert_eq!(read(cluster, 0, 2)?, ["0 owner=1"]);
    Ok(())
}

pub(super) fn only_other_instances_transactions_on_the_partition_are_aborted(
    cluster: &mut impl Cluster,
) -> Result<()> {
    let generation = cluster.next_generation()?;
    let abort = |instance, partition| cluster.log(instance).abort_others(cluster.topic(), partition).unwrap();
    leave_open(cluster, "elsewhere", 1)?;
    let aborted = RefCell::new(Vec::new());
    // It is asked for the generation once its records are written.
    let committed = cluster.connect("zombie")?.commit(&outputs(cluster.topic(), 0, &["zombie=1"]), &|| {
        aborted.borrow_mut().extend([abort("zombie", 0), abort("heir", 0)]);
        Some(Arc::clone(&generation))
    });
    assert_eq!(aborted.borrow()[..2], [0, 1]);
    assert!(committed.is_err());
    assert!(read(cluster, 0, 2)?.is_empty());
    assert_eq!([abort("heir", 0), abort("heir", 1)], [0, 1]);
    Ok(())
}

pub(super) fn an_offset_out_of_range_is_told_from_the_end(cluster: &mut impl Cluster) -> Result<()> {
    let generation = cluster.next_generation()?;
    write(cluster, &["a=1", "b=1"], &generation)?;
    read(cluster, 0, 3)?;
    cluster.delete_before(1)?;
    assert_eq!(bounds(cluster, Bound::Beginning)?, [1, 0]);
    let is_held =
        |offset| cluster.log("reader").read(cluster.topic(), 0, offset, &mut |_| {}).unwrap().is_some();
    assert_eq!([0, 1, 3, 4].map(is_held), [false, true, true, false]);
    assert_eq!(read(cluster, 1, 3)?, ["1 b=1"]);
    Ok(())
}
