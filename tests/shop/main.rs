//! The whole shop, end to end: real processes on real Kafka, RocksDB and Postgres.

mod auditor;
mod crashes;
mod demo;
mod fixture;
mod orders;
mod topics;
