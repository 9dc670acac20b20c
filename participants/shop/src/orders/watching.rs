//! An order's changes, as server-sent events.
//!
//! Any instance may be the one that records a change, so watchers look in the database. They share their
//! looks, and cost the writers nothing.

use super::reading::{BY_IDS, Order};
use crate::group_commit::{Batches, Queue};
use crate::http::Problem;
use axum::response::sse::Event;
use futures_util::{Stream, StreamExt, stream};
use sagastream_kit::{Database, Result};
use std::collections::HashMap;
use std::time::Duration;

const LOOK_PAUSE: Duration = Duration::from_millis(100);

/// Gives an order by its id, after a pause.
pub(super) type Looks = Queue<i64, Order>;

pub(super) async fn answer_looks(database: Database, mut batches: Batches<i64, Order>) {
    while let Some((ids, waiting)) = batches.next().await {
        match read(&database, &ids).await {
            Ok(orders) => {
                waiting.answer(
                    ids.iter().map(|id| orders.get(id).cloned().ok_or_else(|| Problem::no_order(id))),
                );
            }
            Err(error) => waiting.answer(std::iter::repeat(Err(error.into()))),
        }
        tokio::time::sleep(LOOK_PAUSE).await;
    }
}

async fn read(database: &Database, ids: &[i64]) -> Result<HashMap<i64, Order>> {
    let rows = database.query(BY_IDS, &[&ids]).await?;
    rows.iter().map(|row| Order::from_row(row).map(|order| (order.order_id, order))).collect()
}

/// The order as it is, then after each change, and `end` once it is settled.
pub(super) fn events(
    looks: Looks,
    first: Order,
) -> impl Stream<Item = std::result::Result<Event, axum::Error>> {
    let changes = stream::unfold((looks, first.clone()), async |(looks, last)| {
        while !last.is_settled() {
            match looks.submit(last.order_id).await {
                Ok(order) if order != last => return Some((order.clone(), (looks, order))),
                Ok(_) => {}
                // The database is away, and the stream outlasts that.
                Err(_) => tokio::time::sleep(LOOK_PAUSE).await,
            }
        }
        None
    });
    let orders =
        stream::iter([first]).chain(changes).map(|order| Event::default().event("order").json_data(order));
    orders.chain(stream::iter([Ok(Event::default().event("end").data("{}"))]))
}
