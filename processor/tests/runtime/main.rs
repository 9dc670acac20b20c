//! The runtime's guarantees, on real Kafka and RocksDB.

mod broker;
mod counter;
mod damage;
mod fencing;
mod guarantees;
mod input;
mod partitions;
mod restore;
mod rig;
mod sharing;
mod start_up;
mod state;
mod timers;
mod versions;
