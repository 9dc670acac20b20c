//! The kit's promises, on real Kafka and Postgres.

mod batches;
mod calls;
mod commands;
mod database;
mod expiry;
mod messages;
mod metrics;
mod participant;
mod purging;
mod remote;
mod servers;
mod stopping;
mod table;
