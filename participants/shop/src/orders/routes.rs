//! The orders service's HTTP routes.

use super::placing::{Accepted, Basket, Request};
use super::{prices, saga_id};
use crate::group_commit::Queue;
use crate::http::{Answer, Body, Problem};
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use sagastream_kit::Database;
use sagastream_proto::Timestamp;
use serde_json::{Value, json};
use std::time::{SystemTime, UNIX_EPOCH};

pub(super) fn routes(database: Database, queue: Queue<Request, Accepted>) -> Router {
    Router::new()
        .route("/orders", post(place).with_state(queue))
        .route("/orders/{id}", get(describe))
        .route("/prices", put(set_prices))
        .with_state(database)
}

async fn place(
    State(queue): State<Queue<Request, Accepted>>,
    headers: HeaderMap,
    Body(basket): Body<Basket>,
) -> Answer<impl IntoResponse> {
    let key =
        headers.get("idempotency-key").map(|key| String::from_utf8(key.as_bytes().to_vec())).transpose();
    let key = key.map_err(|_| Problem::bad_request("`Idempotency-Key` must be UTF-8"))?;
    let accepted = queue.submit(Request::new(key, basket)?).await?;
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/orders/{}", accepted.order_id))], Json(accepted)))
}

async fn describe(
    State(database): State<Database>,
    id: Result<Path<String>, PathRejection>,
) -> Answer<Json<Value>> {
    let Path(id) = id?;
    let missing = || Problem::new(StatusCode::NOT_FOUND, format!("there is no order {id}"));
    let id: i64 = id.parse().map_err(|_| missing())?;
    let sql = "SELECT status, reason, customer_id, items, amount, currency, placed_at, ended_at
               FROM orders WHERE id = $1";
    let row = database.query(sql, &[&id]).await?.pop().ok_or_else(missing)?;
    let time = |column| {
        let time: Option<SystemTime> = row.get(column);
        time.map(|time| Timestamp::default() + time.duration_since(UNIX_EPOCH).unwrap_or_default())
    };
    Ok(Json(json!({
        "orderId": id,
        "sagaId": saga_id(id),
        "status": row.get::<_, &str>("status"),
        "reason": row.get::<_, Option<&str>>("reason"),
        "customerId": row.get::<_, &str>("customer_id"),
        "items": row.get::<_, Value>("items"),
        "amount": row.get::<_, i64>("amount"),
        "currency": row.get::<_, &str>("currency"),
        "placedAt": time("placed_at"),
        "endedAt": time("ended_at"),
    })))
}

async fn set_prices(
    State(database): State<Database>,
    Body(list): Body<Vec<prices::Price>>,
) -> Answer<StatusCode> {
    prices::set(&database, &list).await.map(|()| StatusCode::NO_CONTENT)
}
