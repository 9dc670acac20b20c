//! The runtime's guarantees, on real Kafka and RocksDB.

mod counter;
mod input;
mod rig;
mod sharing;
mod state;
mod timers;
mod versions;
