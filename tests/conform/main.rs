//! `sagastream conform`, run as a user runs it, against participants on real Kafka and Postgres.

mod bridge;
mod broken;
mod python;
mod run;
mod seats;
mod servers;
mod shop;
mod usage;
