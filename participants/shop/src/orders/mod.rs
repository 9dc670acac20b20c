//! The orders service: takes orders, starts their sagas and learns how they ended.

mod ending;
mod placing;
mod prices;
mod routes;

use crate::group_commit;
use axum::Router;
use sagastream_kit::{Database, Encoding, Service};

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

pub(crate) fn assemble(
    service: Service,
    database: Database,
    order_events: &str,
    app: String,
    encoding: Encoding,
) -> (Service, Router) {
    let service = service.starts_sagas_of(&app).events(order_events, ending::End { app: app.clone() });
    let (queue, batches) = group_commit::queue();
    tokio::spawn(placing::Desk { database: database.clone(), app, encoding }.run(batches));
    (service, routes::routes(database, queue))
}

fn saga_id(order_id: i64) -> String {
    format!("order-{order_id}")
}
