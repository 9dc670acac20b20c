//! The loyalty service: awards points once for each order, when its saga says so or else when it is confirmed.

use crate::http::{Answer, Name, is_name};
use crate::saga::Saga;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use sagastream_kit::{Database, EventHandler, Message, Outcome, Result, Service, Step, Transaction, Types};
use sagastream_proto::shop::Order;
use serde_json::{Value, json};
use std::time::Duration;

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

/// In the currency's smallest unit.
const AMOUNT_PER_POINT: i64 = 1_000;

pub(crate) fn assemble(service: Service, database: Database, order_events: &str) -> (Service, Router) {
    let routes = Router::new()
        .route("/accounts/{customer}", get(describe))
        .route("/accounts/{customer}/frozen", put(freeze).delete(thaw));
    (service.step(Reward).events(order_events, RewardConfirmed), routes.with_state(database))
}

struct Reward;

impl Step for Reward {
    fn types(&self) -> Types {
        Types {
            commands: &["AwardPoints"],
            applied: "PointsAwarded",
            refused: "PointsRefused",
            blocked: "PointsRefused",
            undone: "PointsRefused",
        }
    }

    async fn apply(&self, tx: &mut Transaction, command: &Message) -> Result<Outcome> {
        let order: Order = command.payload()?;
        if !earns_points(&order) {
            return Ok(Outcome::Refused("points need a member's `customerId`, and an `amount`".into()));
        }
        let sql = "SELECT FROM frozen_accounts WHERE customer_id = $1";
        if !tx.query(sql, &[&order.customer_id]).await?.is_empty() {
            return Ok(Outcome::Refused(format!("the account of {} is frozen", order.customer_id)));
        }
        award(tx, vec![order]);
        Ok(Outcome::applied())
    }

    async fn undo(&self, tx: &mut Transaction, command: &Message) -> Result<()> {
        let Order { order_id, .. } = command.payload()?;
        tx.execute("DELETE FROM awards WHERE order_id = $1", &[&order_id]).await.map(drop)
    }
}

/// Rewards the orders whose saga has no step for that.
struct RewardConfirmed;

impl EventHandler for RewardConfirmed {
    const TYPES: &[&str] = &["OrderConfirmed"];
    const GATHER: Duration = Duration::from_millis(250);

    async fn handle(&self, tx: &mut Transaction, events: &[&Message]) -> Result<()> {
        let unrewarded = events.iter().filter(|event| !Saga::FiveSteps.published(event));
        let mut orders = unrewarded.map(|event| event.payload()).collect::<Result<Vec<Order>>>()?;
        orders.retain(earns_points);
        award(tx, orders);
        Ok(())
    }
}

fn earns_points(order: &Order) -> bool {
    !order.guest && is_name(&order.customer_id) && order.amount >= 0
}

fn award(tx: &mut Transaction, orders: Vec<Order>) {
    let (ids, customers, points): (Vec<_>, Vec<_>, Vec<_>) =
        orders.into_iter().map(|it| (it.order_id, it.customer_id, it.amount / AMOUNT_PER_POINT)).collect();
    tx.queue(
        "INSERT INTO awards
         SELECT * FROM unnest($1::int8[], $2::text[], $3::int8[]) earned (order_id, customer_id, points)
         WHERE NOT EXISTS (SELECT FROM frozen_accounts WHERE customer_id = earned.customer_id)
         ON CONFLICT DO NOTHING",
        [Box::new(ids), Box::new(customers), Box::new(points)],
    );
}

async fn describe(State(database): State<Database>, Name(customer): Name) -> Answer<Json<Value>> {
    let sql = "SELECT least(coalesce(sum(points), 0), 9e18)::int8,
                      EXISTS (SELECT FROM frozen_accounts WHERE customer_id = $1)
               FROM awards WHERE customer_id = $1";
    let row = database.query(sql, &[&customer]).await?.remove(0);
    let (points, frozen): (i64, bool) = (row.get(0), row.get(1));
    Ok(Json(json!({ "customerId": customer, "points": points, "frozen": frozen })))
}

async fn freeze(State(database): State<Database>, Name(customer): Name) -> Answer<StatusCode> {
    database.query("INSERT INTO frozen_accounts VALUES ($1) ON CONFLICT DO NOTHING", &[&customer]).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn thaw(State(database): State<Database>, Name(customer): Name) -> Answer<StatusCode> {
    database.query("DELETE FROM frozen_accounts WHERE customer_id = $1", &[&customer]).await?;
    Ok(StatusCode::NO_CONTENT)
}
