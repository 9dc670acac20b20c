//! The whole shop, end to end: real processes on real Kafka, RocksDB and Postgres.

mod auditor;
mod cancels;
mod courier;
mod crashes;
mod customer;
mod demo;
mod examples;
mod fixture;
mod gateway_faults;
mod hot_stock;
mod orders;
mod routes;
mod stage;
mod topics;
mod undos;
mod unknown_outcomes;
mod versions;
mod whole;
