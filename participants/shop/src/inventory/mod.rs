//! The inventory service: stock is on hand, held for an order, or sold.

mod reservations;
mod routes;

use axum::Router;
use sagastream_kit::{Database, Service};

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

pub(crate) fn assemble(service: Service, database: Database, order_events: &str) -> (Service, Router) {
    (
        service.batch_step(reservations::Reserve).events(order_events, reservations::Sell),
        routes::routes(database),
    )
}
