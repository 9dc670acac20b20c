//! Runs Kafka, Postgres and the product's processes on loopback.
