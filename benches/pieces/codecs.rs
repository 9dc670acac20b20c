//! Reading a start, and writing an outcome: the two messages that hold a large part.

use crate::machine::Conversation;
use criterion::{Criterion, Throughput};
use sagastream_proto::{Envelope, split_parts};
use sagastream_rig::Order;
use std::hint::black_box;

pub(crate) fn measure(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("codecs");
    for (name, shape) in crate::shapes() {
        let Conversation { start, outcome, .. } = Conversation::record(Order(1), shape);
        let record = start.encode();
        group.throughput(Throughput::Bytes(record.len() as u64));
        group.bench_function(format!("read a start and its parts/{name}"), |bencher| {
            bencher.iter(|| {
                let start = Envelope::decode(shape.encoding, black_box(&record)).unwrap();
                assert_eq!(split_parts(shape.encoding, &start.payload).unwrap().len(), 3);
            });
        });

        let mut record = outcome.encode();
        group.throughput(Throughput::Bytes(record.len() as u64));
        group.bench_function(format!("write an outcome/{name}"), |bencher| {
            bencher.iter(|| {
                record.clear();
                black_box(&outcome).encode_into(black_box(&mut record));
            });
        });
        assert_eq!(Envelope::decode(shape.encoding, &record).unwrap(), outcome);
    }
}
