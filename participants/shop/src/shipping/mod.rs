//! The shipping service: books a shipment, unless its country is under an embargo.

use crate::http::{Answer, Name, OrderId, Problem, check_country, is_name};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use sagastream_kit::{Database, Message, Outcome, Result, Service, Step, Transaction, Types};
use sagastream_proto::shop::Shipment;
use serde_json::{Value, json};

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

pub(crate) fn assemble(service: Service, database: Database) -> (Service, Router) {
    let routes = Router::new()
        .route("/shipments/{id}", get(describe))
        .route("/embargoes/{country}", put(impose).delete(lift));
    (service.step(Book), routes.with_state(database))
}

struct Book;

impl Step for Book {
    fn types(&self) -> Types {
        Types {
            commands: &["BookShipment"],
            applied: "ShipmentBooked",
            refused: "ShipmentRefused",
            blocked: "ShipmentRefused",
            undone: "ShipmentRefused",
        }
    }

    async fn apply(&self, tx: &mut Transaction, command: &Message) -> Result<Outcome> {
        let Shipment { order_id, address, country } = command.payload()?;
        if !is_name(&address) || !is_name(&country) {
            return Ok(Outcome::Refused("a shipment needs an `address` and a `country`".into()));
        } else if !tx.query("SELECT FROM embargoes WHERE country = $1", &[&country]).await?.is_empty() {
            return Ok(Outcome::Refused(format!("nothing is shipped to {country}")));
        }
        let sql = "INSERT INTO shipments VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        tx.queue(sql, [Box::new(order_id), Box::new(address), Box::new(country)]);
        Ok(Outcome::applied())
    }

    async fn undo(&self, tx: &mut Transaction, command: &Message) -> Result<()> {
        let Shipment { order_id, .. } = command.payload()?;
        tx.execute("DELETE FROM shipments WHERE order_id = $1", &[&order_id]).await.map(drop)
    }
}

async fn describe(State(database): State<Database>, OrderId(id): OrderId) -> Answer<Json<Value>> {
    let row =
        database.query("SELECT address, country FROM shipments WHERE order_id = $1", &[&id]).await?.pop();
    let row = row.ok_or_else(|| Problem::not_found(format!("order {id} has no shipment")))?;
    let text = |column| row.get::<_, &str>(column);
    Ok(Json(json!({ "orderId": id, "address": text("address"), "country": text("country") })))
}

async fn impose(State(database): State<Database>, Name(country): Name) -> Answer<StatusCode> {
    check_country(&country)?;
    database.query("INSERT INTO embargoes VALUES ($1) ON CONFLICT DO NOTHING", &[&country]).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn lift(State(database): State<Database>, Name(country): Name) -> Answer<StatusCode> {
    check_country(&country)?;
    database.query("DELETE FROM embargoes WHERE country = $1", &[&country]).await?;
    Ok(StatusCode::NO_CONTENT)
}
