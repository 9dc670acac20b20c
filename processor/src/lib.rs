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
mod search;
mod shelf;
#[cfg(test)]
mod simulation;
mod store;
mod surveyor;
mod task;
mod traces;
mod trend;
mod worker;

pub use board::{TaskPhase, TaskReport};
pub use error::Error;
pub use kafka::brokers::{Brokers, Line, Outgoing, Readers, Unanswered};
pub use log::Logged;
pub use machine::{Input, Listing, Machine};
pub use outputs::Outputs;
pub use processor::{Processor, Settings, Unavailable};
pub use restore::{Comparison, verify};
pub use saga::Sagas;
pub use search::{Filter, Found, Group, Listed};
#[doc(hidden)]
pub use shelf::Shelf;
pub use store::Order;
pub use trend::{SAMPLE_PERIOD, Sample};
