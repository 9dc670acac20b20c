//! The kit's promises, on real Kafka and Postgres.

mod calls;
mod commands;
mod messages;
mod participant;
mod servers;
