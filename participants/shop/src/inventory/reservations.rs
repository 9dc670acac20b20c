//! Holding stock for an order, and ending the hold. It never lapses by itself, which could leave a
//! charge without stock.

use crate::http::is_name;
use sagastream_kit::{
    BatchStep, Error, EventHandler, Json, Message, Outcome, Result, Selects, Transaction, Types,
};
use sagastream_proto::shop::{Item, Order, Stock};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

/// Every writer of several rows takes its locks this way, so none can deadlock with another.
const LOCK_STOCK: &str = "SELECT sku, on_hand FROM stock WHERE sku = ANY ($1) ORDER BY sku FOR UPDATE";

/// Holds all of an order's lines, or none.
pub(super) struct Reserve;

impl BatchStep for Reserve {
    fn types(&self) -> Types {
        Types {
            commands: &["ReserveStock", "ReleaseStock"],
            applied: "StockReserved",
            refused: "StockRejected",
            blocked: "StockReleased",
            undone: "StockReleased",
        }
    }

    async fn decide(&self, rows: &mut Selects<'_>, commands: &[&Message]) -> Result<Vec<Outcome>> {
        let orders = read(commands)?;
        let mut skus = totals(orders.iter().flat_map(|order| &order.items)).into_keys().collect::<Vec<_>>();
        skus.retain(|sku| is_name(sku));
        let rows = rows.query(LOCK_STOCK, &[&skus]).await?;
        let mut on_hand: HashMap<&str, i64> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        let outcome =
            |order| take(&mut on_hand, order).map_or_else(Outcome::Refused, |()| Outcome::applied());
        Ok(orders.iter().map(outcome).collect())
    }

    async fn apply(&self, tx: &mut Transaction, accepted: &[&Message]) -> Result<()> {
        let orders = read(accepted)?;
        let (skus, quantities) = columns(orders.iter().flat_map(|order| &order.items));
        let (ids, items): (Vec<_>, Vec<_>) =
            orders.into_iter().map(|order| (order.order_id, Json(order.items))).unzip();
        // The rows are locked, and the table's own check keeps `on_hand` from going below zero.
        tx.queue(
            "WITH reserved AS (INSERT INTO reservations SELECT * FROM unnest($1::int8[], $2::jsonb[]))
             UPDATE stock SET on_hand = on_hand - qty, held = held + qty
             FROM unnest($3::text[], $4::int8[]) wanted (sku, qty) WHERE stock.sku = wanted.sku",
            [Box::new(ids), Box::new(items), Box::new(skus), Box::new(quantities)],
        );
        Ok(())
    }

    async fn undo(&self, tx: &mut Transaction, commands: &[&Message]) -> Result<()> {
        let ids: Vec<_> = read(commands)?.iter().map(|order| order.order_id).collect();
        if end_holds(tx, &ids, "released").await? != commands.len() {
            return Err(Error::failed("the order's stock is not held: it may have been sold"));
        }
        Ok(())
    }
}

/// Turns a confirmed order's held stock into sold.
pub(super) struct Sell;

impl EventHandler for Sell {
    const TYPES: &[&str] = &["OrderConfirmed"];
    const GATHER: Duration = Duration::from_millis(250);

    async fn handle(&self, tx: &mut Transaction, events: &[&Message]) -> Result<()> {
        let ids = events.iter().map(|event| Ok(event.payload::<Order>()?.order_id));
        end_holds(tx, &ids.collect::<Result<Vec<_>>>()?, "sold").await.map(drop)
    }
}

fn read(commands: &[&Message]) -> Result<Vec<Stock>> {
    commands.iter().map(|command| command.payload()).collect()
}

/// Takes the order's items from `on_hand`, or takes nothing and says why.
fn take(on_hand: &mut HashMap<&str, i64>, order: &Stock) -> std::result::Result<(), String> {
    if order.order_id <= 0 || order.items.is_empty() {
        return Err("a reservation needs an `orderId` and `items`".into());
    } else if order.items.iter().any(|item| item.qty <= 0 || !is_name(&item.sku)) {
        return Err("each item needs a `sku`, and a `qty` of at least 1".into());
    }
    let wanted = totals(&order.items);
    for (sku, qty) in &wanted {
        let there = on_hand.get(sku).copied().unwrap_or(0);
        if there < *qty {
            return Err(format!("{sku} is out of stock: {qty} wanted, {there} on hand"));
        }
    }
    for (sku, qty) in wanted {
        *on_hand.get_mut(sku).expect("it has enough") -= qty;
    }
    Ok(())
}

/// Gives the orders' reservations their last `state`, and moves the stock. Returns how many were held.
async fn end_holds(tx: &mut Transaction, order_ids: &[i64], state: &'static str) -> Result<usize> {
    let sql =
        "UPDATE reservations SET state = $2 WHERE order_id = ANY ($1) AND state = 'held' RETURNING items";
    let rows = tx.query(sql, &[&order_ids, &state]).await?;
    let mut items = Vec::new();
    for row in &rows {
        items.extend(row.try_get::<_, Json<Vec<Item>>>(0)?.0);
    }
    let (skus, quantities) = columns(&items);
    if skus.len() > 1 {
        tx.queue(LOCK_STOCK, [Box::new(skus.clone())]);
    }
    tx.queue(
        "UPDATE stock SET held = held - qty,
                          sold = sold + CASE WHEN $3 = 'sold' THEN qty ELSE 0 END,
                          on_hand = on_hand + CASE WHEN $3 = 'released' THEN qty ELSE 0 END
         FROM unnest($1::text[], $2::int8[]) ended (sku, qty) WHERE stock.sku = ended.sku",
        [Box::new(skus), Box::new(quantities), Box::new(state)],
    );
    Ok(rows.len())
}

/// [`totals`], as a statement's parameters.
fn columns<'a>(items: impl IntoIterator<Item = &'a Item>) -> (Vec<String>, Vec<i64>) {
    totals(items).into_iter().map(|(sku, qty)| (sku.to_owned(), qty)).unzip()
}

/// The quantity of each SKU, which may be on several lines.
fn totals<'a>(items: impl IntoIterator<Item = &'a Item>) -> BTreeMap<&'a str, i64> {
    let mut totals = BTreeMap::new();
    for item in items {
        *totals.entry(item.sku.as_str()).or_default() += i64::from(item.qty);
    }
    totals
}
