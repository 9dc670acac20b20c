//! One task's finished sagas in RocksDB, with their timers and index rows.

use crate::machine::Conversation;
use criterion::{BatchSize, Criterion, Throughput};
use sagastream_processor::{Sagas, Shelf};
use sagastream_proto::Timestamp;
use sagastream_rig::{Order, Shape};
use sagastream_topology::Saga;
use std::cell::LazyCell;

const BATCH: u64 = 200;

/// Several times what RocksDB keeps in memory. An unoptimised build only tries each benchmark once.
const STORED: u64 = if cfg!(debug_assertions) { BATCH } else { 300_000 };

pub(crate) fn measure(criterion: &mut Criterion) {
    let conversation = Conversation::record(Order(1), Shape::default());
    // The sagas differ in their ids and times only, so they compress better than real ones.
    let batch = |first: u64| -> Vec<(String, Saga)> {
        let saga = conversation.play(Timestamp::now(), |_| ());
        (first..first + BATCH).map(|number| (Order(number).saga_id(), saga.clone())).collect()
    };
    let folder = tempfile::tempdir().unwrap();
    let shelf = LazyCell::new(|| {
        let shelf = Shelf::open(folder.path()).unwrap();
        (0..STORED).step_by(BATCH as usize).for_each(|first| shelf.put::<Sagas>(batch(first)).unwrap());
        shelf
    });

    let mut group = criterion.benchmark_group("store");
    for (name, first, is_there) in [("read a saga", 0, true), ("look for a new id", STORED, false)] {
        group.bench_function(name, |bencher| {
            let (shelf, id) = (&*shelf, || Order(first + fastrand::u64(..STORED)).saga_id());
            let read = |id: String| assert_eq!(shelf.get::<Sagas>(&id).unwrap().is_some(), is_there);
            bencher.iter_batched(id, read, BatchSize::SmallInput);
        });
    }

    let mut firsts = (STORED..).step_by(BATCH as usize);
    group.throughput(Throughput::Elements(BATCH));
    group.bench_function(format!("write {BATCH} new sagas"), |bencher| {
        let (shelf, next) = (&*shelf, || batch(firsts.next().unwrap()));
        bencher.iter_batched(next, |sagas| shelf.put::<Sagas>(sagas).unwrap(), BatchSize::PerIteration);
    });
}
