//! The tools around a definition: the builder, the pictures, the schema, the test driver and the manual.

mod builder;
mod driver;
mod graph;
mod manual;
mod schema;

use sagastream_topology::Definition;

const ORDER: &str = include_str!("../../sagas/order.toml");
const EVERY_KEY: &str = include_str!("every-key.toml");
const MANUAL: &str = include_str!("../../../docs/sagas.md");

fn read(text: &str) -> Definition {
    Definition::from_toml("saga.toml", text).unwrap()
}
