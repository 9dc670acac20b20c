//! Holding stock for an order, and ending the hold. It never lapses by itself, which could leave a
//! charge without stock.

use crate::http::is_name;
use sagastream_kit::{BatchStep, Error, EventHandler, Json, Message, Outcome, Result, Transaction, Types};
use sagastream_proto::shop::{Item, Order, Stock};
use std::collections::{BTreeMap, HashMap};

/// Every writer takes its locks this way, so none can deadlock with another.
const LOCK_STOCK: &str = "SELECT sku, on_hand FROM stock WHERE sku = ANY ($1) ORDER BY sku FOR UPDATE";

/// Holds all of an order's lines, or none.
pub(super) struct Reserve;

impl BatchStep for Reserve {
    const TYPES: Types = Types {
        commands: &["ReserveStock", "ReleaseStock"],
        applied: "StockReserved",
        refused: "StockRejected",
        blocked: "StockReleased",
        undone: "StockReleased",
    };

    async fn apply(&self, tx: &mut Transaction, commands: &[&Message]) -> Result<Vec<Outcome>> {
        let orders = commands.iter().map(|command| command.payload()).collect::<Result<Vec<Stock>>>()?;
        let mut skus = totals(orders.iter().flat_map(|order| &order.items)).into_keys().collect::<Vec<_>>();
        skus.retain(|sku| is_name(sku));
        let rows = tx.query(LOCK_STOCK, &[&skus]).await?;
        let mut on_hand: HashMap<&str, i64> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();

        let (mut outcomes, mut accepted) = (Vec::with_capacity(orders.len()), Vec::new());
        for order in &orders {
            outcomes.push(match take(&mut on_hand, order) {
                Ok(()) => {
                    accepted.push(order);
                    Outcome::applied()
                }
                Err(reason) => Outcome::Refused(reason),
            });
        }
        hold(tx, &accepted).await?;
        Ok(outcomes)
    }

    async fn undo(&self, tx: &mut Transaction, commands: &[&Message]) -> Result<()> {
        let ids = commands.iter().map(|command| Ok(command.payload::<Stock>()?.order_id));
        if end_holds(tx, &ids.collect::<Result<Vec<_>>>()?, "released").await? != commands.len() {
            return Err(Error::failed("the order's stock is not held: it may have been sold"));
        }
        Ok(())
    }
}

/// Turns a confirmed order's held stock into sold.
pub(super) struct Sell;

impl EventHandler for Sell {
    const TYPES: &[&str] = &["OrderConfirmed"];

    async fn handle(&self, tx: &mut Transaction, events: &[&Message]) -> Result<()> {
        let ids = events.iter().map(|event| Ok(event.payload::<Order>()?.order_id));
        end_holds(tx, &ids.collect::<Result<Vec<_>>>()?, "sold").await.map(drop)
    }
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

async fn hold(tx: &mut Transaction, orders: &[&Stock]) -> Result<()> {
    if orders.is_empty() {
        return Ok(());
    }
    let (ids, items): (Vec<_>, Vec<_>) =
        orders.iter().map(|order| (order.order_id, Json(&order.items))).unzip();
    let (skus, quantities): (Vec<_>, Vec<_>) =
        totals(orders.iter().flat_map(|order| &order.items)).into_iter().unzip();
    let sql = "WITH reserved AS (INSERT INTO reservations SELECT * FROM unnest($1::int8[], $2::jsonb[]))
               UPDATE stock SET on_hand = on_hand - qty, held = held + qty
               FROM unnest($3::text[], $4::int8[]) wanted (sku, qty)
               WHERE stock.sku = wanted.sku AND on_hand >= qty";
    if tx.execute(sql, &[&ids, &items, &skus, &quantities]).await? != skus.len() as u64 {
        return Err(Error::failed("stock changed while it was locked"));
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
    let (skus, quantities): (Vec<_>, Vec<_>) =
        totals(&items).into_iter().map(|(sku, qty)| (sku.to_owned(), qty)).unzip();
    tx.queue(LOCK_STOCK, [Box::new(skus.clone())]);
    tx.queue(
        "UPDATE stock SET held = held - qty,
                          sold = sold + CASE WHEN $3 = 'sold' THEN qty ELSE 0 END,
                          on_hand = on_hand + CASE WHEN $3 = 'released' THEN qty ELSE 0 END
         FROM unnest($1::text[], $2::int8[]) ended (sku, qty) WHERE stock.sku = ended.sku",
        [Box::new(skus), Box::new(quantities), Box::new(state)],
    );
    Ok(rows.len())
}

/// The quantity of each SKU, which may be on several lines.
fn totals<'a>(items: impl IntoIterator<Item = &'a Item>) -> BTreeMap<&'a str, i64> {
    let mut totals = BTreeMap::new();
    for item in items {
        *totals.entry(item.sku.as_str()).or_default() += i64::from(item.qty);
    }
    totals
}
