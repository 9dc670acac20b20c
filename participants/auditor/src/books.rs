//! What the services' databases and the gateway simulator's ledger say.

use crate::{Access, Line, connect};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};
use tokio_postgres::Row;
use tokio_postgres::types::Json;

/// How long a shop may get no nearer to rest before it counts as stalled.
pub(crate) const STALL_LIMIT: Duration = Duration::from_secs(120);

/// A copy of a shop's books.
#[derive(Debug)]
pub struct Books {
    pub(crate) orders: BTreeMap<i64, OrderRow>,
    pub(crate) stock: BTreeMap<String, StockRow>,
    /// These three are by order.
    pub(crate) reservations: BTreeMap<i64, Reservation>,
    pub(crate) payments: BTreeMap<i64, Vec<Payment>>,
    pub(crate) ledger: BTreeMap<i64, Vec<Entry>>,
}

#[derive(Debug)]
pub(crate) struct OrderRow {
    pub(crate) status: String,
    pub(crate) cancel: Option<String>,
    pub(crate) money: Money,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StockRow {
    pub(crate) on_hand: i64,
    pub(crate) held: i64,
    pub(crate) sold: i64,
}

#[derive(Debug)]
pub(crate) struct Reservation {
    pub(crate) state: String,
    pub(crate) items: Vec<Line>,
}

#[derive(Debug)]
pub(crate) struct Payment {
    pub(crate) state: String,
    pub(crate) money: Money,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Money {
    pub(crate) amount: i64,
    pub(crate) currency: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub(crate) kind: EntryKind,
    pub(crate) key: String,
    order_id: i64,
    /// The key of the hold that a charge captures.
    pub(crate) hold: Option<String>,
    #[serde(flatten)]
    pub(crate) money: Money,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EntryKind {
    Charge,
    Decline,
    /// A charge that the gateway may yet capture.
    Pending,
    Void,
    Refund,
    Hold,
    Release,
}

impl Books {
    /// Reads the books once no order is pending, no cancel awaits its refusal, and no stock is held but
    /// for abandoned orders. If the shop stops short of that, they are read as they are, and their audit
    /// says what is wrong.
    pub async fn read_settled(access: &Access) -> Result<Self> {
        Self::read_settled_or_stalled(access, STALL_LIMIT).await
    }

    /// As [`Books::read_settled`], for a shop that has stopped short once it gets no nearer for `stall`.
    pub async fn read_settled_or_stalled(access: &Access, stall: Duration) -> Result<Self> {
        Self::settle_or_stall(access, stall).await?;
        Self::read(access).await
    }

    /// Only waits, as [`Books::read_settled`] does.
    pub async fn settle(access: &Access) -> Result<()> {
        Self::settle_or_stall(access, STALL_LIMIT).await
    }

    async fn settle_or_stall(access: &Access, stall: Duration) -> Result<()> {
        let (orders, inventory) =
            (connect(&access.orders_database).await?, connect(&access.inventory_database).await?);
        let (mut least, mut since) = (i64::MAX, Instant::now());
        while since.elapsed() < stall {
            let unsettled = "SELECT count(*) FILTER (WHERE status = 'PENDING'
                                                        OR (status, cancel) = ('CONFIRMED', 'REQUESTED')),
                                    coalesce(array_agg(id) FILTER (WHERE status = 'ABANDONED'), '{}')
                             FROM orders";
            let unsettled = orders.query_one(unsettled, &[]).await?;
            let held = "SELECT count(*) FROM reservations WHERE state = 'held' AND order_id <> ALL ($1)";
            let held = inventory.query_one(held, &[&unsettled.get::<_, Vec<i64>>(1)]).await?;
            match unsettled.get::<_, i64>(0) + held.get::<_, i64>(0) {
                0 => break,
                left if left < least => (least, since) = (left, Instant::now()),
                _ => {}
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// Reads the books as they are. They agree only while the shop is at rest.
    pub async fn read(access: &Access) -> Result<Self> {
        let money = |row: &Row| Money { amount: row.get("amount"), currency: row.get("currency") };
        let order = |row: &Row| {
            (
                row.get("id"),
                OrderRow { status: row.get("status"), cancel: row.get("cancel"), money: money(row) },
            )
        };
        let payment =
            |row: &Row| (row.get("order_id"), Payment { state: row.get("state"), money: money(row) });
        let stock = |row: &Row| {
            (
                row.get("sku"),
                StockRow { on_hand: row.get("on_hand"), held: row.get("held"), sold: row.get("sold") },
            )
        };
        let reservation = |row: &Row| {
            let Json(items) = row.try_get("items").context("cannot read a reservation's items")?;
            Ok((row.get("order_id"), Reservation { state: row.get("state"), items }))
        };
        let (orders, stocks, reservations, payments) = tokio::try_join!(
            select(&access.orders_database, "id, status, cancel, amount, currency FROM orders"),
            select(&access.inventory_database, "sku, on_hand, held, sold FROM stock"),
            select(&access.inventory_database, "order_id, state, items FROM reservations"),
            select(&access.payment_database, "order_id, state, amount, currency FROM payments"),
        )?;
        Ok(Self {
            orders: orders.iter().map(order).collect(),
            stock: stocks.iter().map(stock).collect(),
            reservations: reservations.iter().map(reservation).collect::<Result<_>>()?,
            payments: by_order(payments.iter().map(payment)),
            ledger: by_order(
                read_ledger(&access.ledger).await?.into_iter().map(|entry| (entry.order_id, entry)),
            ),
        })
    }
}

async fn select(database: &str, what: &str) -> Result<Vec<Row>> {
    let query = format!("SELECT {what}");
    connect(database).await?.query(&query, &[]).await.context(query)
}

async fn read_ledger(path: &Path) -> Result<Vec<Entry>> {
    let text =
        tokio::fs::read_to_string(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    // A last line without its end is still being written, and was never answered.
    let lines = (1..).zip(text.split_inclusive('\n')).filter(|(_, line)| line.ends_with('\n'));
    let entry = |(number, line): (u64, &str)| {
        serde_json::from_str(line).with_context(|| format!("cannot read line {number} of {}", path.display()))
    };
    lines.map(entry).collect()
}

fn by_order<T>(records: impl Iterator<Item = (i64, T)>) -> BTreeMap<i64, Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    records.for_each(|(order_id, record)| groups.entry(order_id).or_default().push(record));
    groups
}
