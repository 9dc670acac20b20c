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
mod instances;
mod orders;
mod outage;
mod routes;
mod stage;
mod topics;
mod undos;
mod unknown_outcomes;
mod versions;
mod whole;

// Tests start in the order of their names. From here this one is first, and the others run during its wait.
#[tokio::test]
async fn a_two_minute_outage_of_kafka_under_load_refuses_and_cancels_no_order() -> anyhow::Result<()> {
    outage::cancels_no_order().await
}
