//! The inventory service's HTTP routes.

use crate::http::{Answer, Body, Name, Problem, check_skus};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use sagastream_kit::{Database, Row};
use serde::Deserialize;
use serde_json::{Value, json};

/// Leaves the counts room to grow.
const MAX_ON_HAND: i64 = 1_000_000_000_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Count {
    sku: String,
    on_hand: i64,
}

pub(super) fn routes(database: Database) -> Router {
    Router::new()
        .route("/stock", put(set))
        .route("/stock/{sku}", get(describe))
        .route("/reports/sales", get(sales))
        .with_state(database)
}

async fn set(State(database): State<Database>, Body(counts): Body<Vec<Count>>) -> Answer<StatusCode> {
    let (skus, on_hand): (Vec<_>, Vec<_>) =
        counts.iter().map(|count| (count.sku.as_str(), count.on_hand)).unzip();
    check_skus(&skus)?;
    if let Some(Count { sku, .. }) = counts.iter().find(|count| !(0..=MAX_ON_HAND).contains(&count.on_hand)) {
        return Err(Problem::bad_request(format!("the `onHand` of {sku} must be 0 to {MAX_ON_HAND}")));
    }
    // In the order in which reservations lock.
    let sql = r#"INSERT INTO stock (sku, on_hand)
                 SELECT sku, on_hand FROM unnest($1::text[], $2::int8[]) counted (sku, on_hand)
                 ORDER BY sku COLLATE "C"
                 ON CONFLICT (sku) DO UPDATE SET on_hand = excluded.on_hand"#;
    database.query(sql, &[&skus, &on_hand]).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn describe(State(database): State<Database>, Name(sku): Name) -> Answer<Json<Value>> {
    let row = database.query("SELECT on_hand, held, sold FROM stock WHERE sku = $1", &[&sku]).await?.pop();
    let row = row.ok_or_else(|| Problem::not_found(format!("{sku} was never stocked")))?;
    let [on_hand, held, sold] = [0, 1, 2].map(|column| row.get::<_, i64>(column));
    let availability = match (on_hand, held) {
        (0, 0) => "SOLD_OUT",
        (0, _) => "IN_BASKETS",
        _ => "AVAILABLE",
    };
    Ok(Json(
        json!({ "sku": sku, "availability": availability, "onHand": on_hand, "held": held, "sold": sold }),
    ))
}

/// Held stock may yet come back, so it is no sale.
async fn sales(State(database): State<Database>) -> Answer<Json<Value>> {
    let rows = database.query("SELECT sku, sold FROM stock WHERE sold > 0 ORDER BY sku", &[]).await?;
    let line = |row: &Row| json!({ "sku": row.get::<_, &str>("sku"), "sold": row.get::<_, i64>("sold") });
    Ok(Json(rows.iter().map(line).collect()))
}
