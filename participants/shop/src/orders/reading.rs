//! Orders as a client sees them.

use super::basket::Choices;
use crate::http::{Answer, Problem};
use crate::saga::{Saga, saga_id};
use sagastream_kit::{Database, Json, Result, Row};
use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::{SystemTime, UNIX_EPOCH};

const DEFAULT_PAGE: i64 = 20;
const MAX_PAGE: i64 = 200;

pub(super) const BY_IDS: &str = "SELECT * FROM orders WHERE id = ANY ($1)";

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Order {
    pub(super) order_id: i64,
    saga_id: String,
    pub(super) saga: Saga,
    pub(super) status: String,
    reason: Option<String>,
    pub(super) cancel: Option<String>,
    pub(super) cancel_refusal: Option<String>,
    customer_id: String,
    items: Value,
    amount: i64,
    currency: String,
    placed_at: Timestamp,
    ended_at: Option<Timestamp>,
}

impl Order {
    pub(super) fn from_row(row: &Row) -> Result<Self> {
        let time =
            |time: SystemTime| Timestamp::default() + time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let Json(Choices { saga, .. }) = row.try_get("choices")?;
        Ok(Self {
            order_id: row.get("id"),
            saga_id: saga_id(row.get("id")),
            saga,
            status: row.get("status"),
            reason: row.get("reason"),
            cancel: row.get("cancel"),
            cancel_refusal: row.get("cancel_refusal"),
            customer_id: row.get("customer_id"),
            items: row.get("items"),
            amount: row.get("amount"),
            currency: row.get("currency"),
            placed_at: time(row.get("placed_at")),
            ended_at: row.get::<_, Option<_>>("ended_at").map(time),
        })
    }

    /// Whether its saga has nothing more to say. A cancel's refusal may follow the confirmation.
    pub(super) fn is_settled(&self) -> bool {
        self.ended_at.is_some()
            && !(self.status == "CONFIRMED" && self.cancel.as_deref() == Some("REQUESTED"))
    }
}

pub(super) async fn one(database: &Database, id: i64) -> Answer<Order> {
    let row = database.query(BY_IDS, &[&vec![id]]).await?.pop();
    Ok(Order::from_row(&row.ok_or_else(|| Problem::no_order(id))?)?)
}

/// The query of `GET /orders`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    before: Option<i64>,
    limit: Option<i64>,
}

#[derive(Serialize)]
pub(super) struct Page {
    orders: Vec<Order>,
    /// The path of the page after this one.
    next: Option<String>,
}

/// The newest first.
pub(super) async fn page(database: &Database, Paging { before, limit }: Paging) -> Answer<Page> {
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(Problem::bad_request(format!("`limit` must be 1 to {MAX_PAGE}")));
    }
    let sql = "SELECT * FROM orders WHERE id < $1 ORDER BY id DESC LIMIT $2";
    let rows = database.query(sql, &[&before.unwrap_or(i64::MAX), &(limit + 1)]).await?;
    let orders = rows.iter().take(limit as usize).map(Order::from_row).collect::<Result<Vec<_>>>()?;
    let last = orders.last().filter(|_| rows.len() > orders.len());
    let next = last.map(|last| format!("/orders?before={}&limit={limit}", last.order_id));
    Ok(Page { orders, next })
}
