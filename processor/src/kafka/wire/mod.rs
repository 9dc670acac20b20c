//! Plain requests to the brokers, on the caller's thread.
//!
//! Commits and restores go this way and not through librdkafka. That client sends a request for each
//! partition, which a broker serves one after another; it silently repeats a commit that got no answer; and it
//! cannot list transactions.

mod cluster;
mod connection;
mod packing;
mod records;
mod routes;
mod setback;

pub(super) use cluster::{Cluster, Coordinator, topic_name};
pub(super) use connection::Call;
pub(super) use packing::{Identity, Packer};
pub(super) use records::Batch;
pub(super) use routes::Address;
pub(crate) use routes::Routes;
pub(super) use setback::{Setback, accepted, all_accepted};

use std::time::Duration;

/// How long a transaction may stay open. The broker's next scan then aborts it, if no other instance has.
pub(super) const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
