//! The notification log: one line for each event of an order. No saga knows of it.

use crate::http::{Answer, OrderId};
use crate::saga::{EVENTS, reason_of};
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use sagastream_kit::{Database, EventHandler, Message, Result, Row, Service, Transaction};
use sagastream_proto::shop::Order;
use serde_json::{Value, json};
use std::time::Duration;

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

pub(crate) fn assemble(service: Service, database: Database, order_events: &str) -> (Service, Router) {
    let routes = Router::new().route("/notifications/{id}", get(list));
    (service.events(order_events, Log), routes.with_state(database))
}

struct Log;

impl EventHandler for Log {
    const TYPES: &[&str] = EVENTS;
    const GATHER: Duration = Duration::from_millis(250);

    async fn handle(&self, tx: &mut Transaction, events: &[&Message]) -> Result<()> {
        let lines = events.iter().map(|event| {
            let Order { order_id, customer_id, .. } = event.payload()?;
            Ok((order_id, customer_id, event.kind().to_owned(), reason_of(event)))
        });
        let (ids, customers, kinds, reasons): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            lines.collect::<Result<_>>()?;
        tx.queue(
            "INSERT INTO notifications (order_id, customer_id, kind, reason)
             SELECT * FROM unnest($1::int8[], $2::text[], $3::text[], $4::text[])",
            [Box::new(ids), Box::new(customers), Box::new(kinds), Box::new(reasons)],
        );
        Ok(())
    }
}

async fn list(State(database): State<Database>, OrderId(id): OrderId) -> Answer<Json<Value>> {
    let sql = "SELECT customer_id, kind, reason FROM notifications WHERE order_id = $1 ORDER BY id";
    let line = |row: &Row| {
        let text = |column| row.get::<_, Option<&str>>(column);
        json!({ "customerId": text("customer_id"), "type": text("kind"), "reason": text("reason") })
    };
    Ok(Json(database.query(sql, &[&id]).await?.iter().map(line).collect()))
}
