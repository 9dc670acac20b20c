//! The kit's promises, on real Kafka and Postgres.

mod batches;
mod calls;
mod commands;
mod expiry;
mod messages;
mod participant;
mod remote;
mod servers;
mod table;
