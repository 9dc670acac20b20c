//! Placing orders: each order and its saga's start are written in one transaction, many at a time.

use super::basket::{Basket, Choices, Destination};
use super::prices::{Bill, PriceList};
use super::{Application, Desk};
use crate::group_commit::Batches;
use crate::http::{Answer, Problem, check_name};
use crate::saga::{Saga, saga_id};
use axum::http::StatusCode;
use sagastream_kit::{Error, Json, Result, Row, Start, TraceParent, Transaction};
use sagastream_proto::shop::{Item, Order, Payment, Shipment, Stock};
use serde::Serialize;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Each retry follows a key that another instance wrote first, and finds that key.
const MAX_ATTEMPTS: usize = 5;

/// While orders overlap, a batch begins at most this often. It then passes every later stage as one batch too,
/// which saves more time than the wait costs. An order that comes alone never waits.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);

/// A basket that can't fail its batch.
pub(super) struct Request {
    key: Option<String>,
    basket: Basket,
    trace: Option<TraceParent>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Accepted {
    pub(super) order_id: i64,
    pub(super) saga_id: String,
    status: String,
}

impl Request {
    pub(super) fn new(key: Option<String>, basket: Basket, trace: Option<TraceParent>) -> Answer<Self> {
        key.iter().try_for_each(|key| check_name("Idempotency-Key", key))?;
        basket.check()?;
        Ok(Self { key, basket, trace })
    }
}

impl Accepted {
    fn new(order_id: i64, status: &str) -> Self {
        Self { order_id, saga_id: saga_id(order_id), status: status.to_owned() }
    }
}

impl Desk {
    pub(super) async fn take_orders(self: Arc<Self>, mut batches: Batches<Request, Accepted>) {
        while let Some((requests, waiting)) = batches.next().await {
            let began = Instant::now();
            let mut placed = self.place(&requests).await;
            // An outage is not retried: the commit may have happened, and an order need not have a key.
            for _ in 1..MAX_ATTEMPTS {
                if matches!(placed, Err(Error::Failed(_))) {
                    placed = self.place(&requests).await;
                }
            }
            let orders_overlap = requests.len() > 1 || !batches.is_empty();
            match placed {
                Ok(answers) => waiting.answer(answers),
                Err(error) => waiting.answer(std::iter::repeat(Err(error.into()))),
            }
            if orders_overlap {
                sleep_until(began + BATCH_INTERVAL).await;
            }
        }
    }

    async fn place(&self, requests: &[Request]) -> Result<Vec<Answer<Accepted>>> {
        let mut tx = self.database.begin().await?;
        let items = requests.iter().flat_map(|request| &request.basket.items);
        let prices =
            PriceList::read(&mut tx, &items.map(|item| item.sku.as_str()).collect::<Vec<_>>()).await?;
        let keys: Vec<_> = requests.iter().map(|request| request.key.as_deref()).collect();
        let found = tx.query(ID_OR_EARLIER_ORDER, &[&keys]).await?;

        let mut by_key: HashMap<&str, (Basket, Accepted)> = HashMap::new();
        let (mut answers, mut new) = (Vec::with_capacity(requests.len()), Vec::new());
        for (request, row) in requests.iter().zip(&found) {
            let (key, id) = (request.key.as_deref(), row.get(0));
            by_key.extend(key.zip(earlier_order(row)?));
            answers.push(match key.and_then(|key| by_key.get(key)) {
                Some((basket, accepted)) if *basket == request.basket => Ok(accepted.clone()),
                Some(_) => Err(Problem::conflict(KEY_REUSED)),
                None => self
                    .check_offered(request.basket.choices.saga)
                    .and_then(|()| prices.bill(&request.basket.items))
                    .map(|bill| {
                        let accepted = Accepted::new(id, "PENDING");
                        by_key.extend(key.map(|key| (key, (request.basket.clone(), accepted.clone()))));
                        new.push((id, request, bill));
                        accepted
                    }),
            });
        }
        for (id, request, bill) in &new {
            tx.set_trace(request.trace);
            self.start_saga(&mut tx, *id, &request.basket, bill)?;
        }
        insert(&mut tx, new);
        tx.commit().await?;
        Ok(answers)
    }

    /// The processor would never start a saga that it doesn't have, and the order would never end.
    fn check_offered(&self, saga: Saga) -> Answer<()> {
        if self.application.sagas.contains(&saga) {
            return Ok(());
        }
        let why = format!("this shop doesn't run the saga {}: see --sagas", saga.name());
        Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, why))
    }

    fn start_saga(&self, tx: &mut Transaction, order_id: i64, basket: &Basket, bill: &Bill) -> Result<()> {
        let Application { ref app, encoding, .. } = self.application;
        let Choices { saga, guest, phone, ship_to } = basket.choices.clone();
        let items = basket.items.iter().map(|item| Item { sku: item.sku.clone(), qty: item.qty }).collect();
        let (amount, currency, card) = (bill.amount, bill.currency.clone(), basket.card.clone());
        let order =
            encoding.write(&Order { order_id, customer_id: basket.customer_id.clone(), amount, guest });
        let stock = encoding.write(&Stock { order_id, items });
        let payment =
            encoding.write(&Payment { order_id, amount, currency, card, phone: phone.unwrap_or_default() });
        let shipping = ship_to
            .map(|Destination { address, country }| encoding.write(&Shipment { order_id, address, country }));

        let mut parts: Vec<(&str, &[u8])> = vec![("order", &order), ("stock", &stock), ("payment", &payment)];
        parts.extend(shipping.as_deref().map(|shipping| ("shipping", shipping)));
        if saga == Saga::FiveSteps && !guest {
            parts.push(("loyalty", &order));
        }
        tx.start_saga(&Start { app, saga: saga.name(), saga_id: &saga_id(order_id), encoding, parts: &parts })
    }
}

const KEY_REUSED: &str =
    "this Idempotency-Key was used for a different order: send that one, or use a new key";

/// For each key, in order: the order that has it, or a new id and nulls.
const ID_OR_EARLIER_ORDER: &str = "
    SELECT coalesce(id, nextval('order_ids')), status, customer_id, card, items, choices
    FROM unnest($1::text[]) WITH ORDINALITY wanted (key, place)
    LEFT JOIN orders ON idempotency_key = key AND idempotency_key IS NOT NULL
    ORDER BY place";

fn earlier_order(row: &Row) -> Result<Option<(Basket, Accepted)>> {
    let Some(status) = row.get(1) else { return Ok(None) };
    let (Json(items), Json(choices)) = (row.try_get(4)?, row.try_get(5)?);
    Ok(Some((
        Basket { customer_id: row.get(2), card: row.get(3), items, choices },
        Accepted::new(row.get(0), status),
    )))
}

fn insert(tx: &mut Transaction, mut new: Vec<(i64, &Request, Bill)>) {
    // Two instances that write the same keys wait for each other in one order.
    new.sort_by_key(|(_, request, _)| request.key.as_deref());
    let choices: Vec<_> = new.iter().map(|(_, request, _)| Json(request.basket.choices.clone())).collect();
    let columns: (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = new
        .into_iter()
        .map(|(id, Request { key, basket, .. }, Bill { lines, amount, currency })| {
            (id, key.clone(), basket.customer_id.clone(), basket.card.clone(), Json(lines), amount, currency)
        })
        .collect();
    let (ids, keys, customers, cards, lines, amounts, currencies) = columns;
    tx.queue(
        "INSERT INTO orders (id, idempotency_key, customer_id, card, items, amount, currency, choices)
         SELECT * FROM unnest($1::int8[], $2::text[], $3::text[], $4::text[], $5::jsonb[], $6::int8[],
                              $7::text[], $8::jsonb[])",
        [
            Box::new(ids),
            Box::new(keys),
            Box::new(customers),
            Box::new(cards),
            Box::new(lines),
            Box::new(amounts),
            Box::new(currencies),
            Box::new(choices),
        ],
    );
}
