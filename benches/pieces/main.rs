//! Criterion benchmarks of the processor's pieces, with no broker: `cargo bench --bench pieces [FILTER]`.

mod codecs;
mod machine;
mod store;

use criterion::{criterion_group, criterion_main};
use sagastream_proto::Encoding;
use sagastream_rig::Shape;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each with its name.
fn shapes() -> impl Iterator<Item = (String, Shape)> {
    let encodings = [("json", Encoding::Json), ("protobuf", Encoding::Protobuf)];
    [Shape::small, Shape::large].into_iter().flat_map(move |shape| {
        encodings.map(|(name, encoding)| (format!("{name}/{}", shape(encoding).size()), shape(encoding)))
    })
}

criterion_group!(pieces, codecs::measure, machine::measure, store::measure);
criterion_main!(pieces);
