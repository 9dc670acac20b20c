//! The library for a saga participant on Postgres: dedup, outbox and relay.
