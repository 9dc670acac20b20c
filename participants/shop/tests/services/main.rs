//! Each of the shop's services by itself, on real Kafka and Postgres.

mod inventory;
mod orders;
mod payment;
mod running;
#[path = "../../../kit/tests/kit/servers.rs"]
mod servers;
