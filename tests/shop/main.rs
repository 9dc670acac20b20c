//! The whole shop, end to end: real processes on real Kafka, RocksDB and Postgres.

mod auditor;
mod cancels;
mod courier;
mod crashes;
mod demo;
mod fixture;
mod orders;
mod stage;
mod topics;
mod undos;
mod unknown_outcomes;
mod versions;
