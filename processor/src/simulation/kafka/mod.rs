//! Kafka in memory. The contract suite holds it to what a real broker does.

mod broker;
mod client;
mod group;
mod partition;

pub(super) use broker::{Broker, Committed};
pub(super) use client::{Link, Transactions};
pub(super) use group::Assignment;
pub(super) use partition::Record;
