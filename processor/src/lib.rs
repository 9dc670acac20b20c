//! The stream runtime. It runs a keyed state machine over Kafka topics: outputs, changed states and
//! offsets commit in one transaction, and RocksDB holds what has been committed.

mod board;
mod cache;
mod changelog;
mod clock;
mod error;
mod feed;
mod format;
mod inbox;
mod instance;
mod kafka;
mod layout;
mod log;
mod machine;
mod metrics;
mod outputs;
mod pace;
mod processor;
mod producers;
mod program;
mod restore;
mod saga;
#[cfg(test)]
mod simulation;
mod store;
mod surveyor;
mod task;
mod worker;

pub use error::Error;
pub use machine::{Input, Machine};
pub use outputs::Outputs;
pub use processor::{Processor, Settings, Unavailable};
pub use restore::{Comparison, verify};
pub use saga::Sagas;
