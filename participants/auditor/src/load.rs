//! Placing a stream of orders, in an open loop or a closed one, and seeing each to its end.

use crate::books::STALL_LIMIT;
use crate::{Accepted, Access, Latencies, Order, Storefront, connect};
use anyhow::{Result, ensure};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_postgres::{Client, Row, Statement};

/// Stays under the usual limit of 1,024 open files. An order's wait for a connection counts in its latency.
const MAX_CONNECTIONS: usize = 512;

/// The pause between looks at the open orders. It grows with their number, so that looking doesn't slow
/// a shop that is behind.
const LOOK_PAUSE: Duration = Duration::from_millis(5);
const LOOK_PAUSE_AN_ORDER: Duration = Duration::from_micros(50);

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// When orders fall due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// An open loop: so many a second, whatever the shop is doing.
    Rate(u32),
    /// A closed loop: so many at first, and one more whenever one has ended.
    InFlight(u32),
}

/// How far a load has come, for a future that runs beside it.
#[derive(Debug, Default)]
pub struct Progress {
    accepted: Cell<usize>,
    ended: Cell<usize>,
}

impl Progress {
    pub fn accepted(&self) -> usize {
        self.accepted.get()
    }

    pub fn ended(&self) -> usize {
        self.ended.get()
    }
}

/// What a load did.
#[derive(Debug)]
pub struct Run {
    /// In the order of their answers.
    pub accepted: Vec<Accepted>,
    /// From when each order was due until its final status was seen, committed, in the orders database.
    /// That is never less than the true time.
    pub latencies: Latencies,
}

/// Places `orders` through `POST /orders`, and returns once all have ended. Fails if one is refused, or if
/// the shop stalls.
pub async fn run_load(
    access: &Access,
    orders: impl Iterator<Item = Order>,
    pace: Pace,
    progress: &Progress,
) -> Result<Run> {
    ensure!(!matches!(pace, Pace::Rate(0) | Pace::InFlight(0)), "the pace must be at least one order");
    let ((answers, answered), ends) = (mpsc::unbounded_channel(), Semaphore::new(0));
    let sending = send(Storefront::new(access)?, orders, pace, &ends, answers);
    let ((), run) = tokio::try_join!(sending, watch(&access.orders_database, answered, &ends, progress))?;
    Ok(run)
}

/// When an order was due, and what the shop said.
type Answer = (Instant, Result<Accepted>);

/// `ends` gains a permit for each order that has ended.
async fn send(
    storefront: Storefront,
    orders: impl Iterator<Item = Order>,
    pace: Pace,
    ends: &Semaphore,
    answers: mpsc::UnboundedSender<Answer>,
) -> Result<()> {
    let shared = Arc::new((storefront, Semaphore::new(MAX_CONNECTIONS), answers));
    let mut requests = JoinSet::new();
    let start = Instant::now();
    for (number, order) in (0..).zip(orders) {
        let due = match pace {
            Pace::Rate(rate) => {
                let due = start + Duration::from_secs(number) / rate;
                sleep_until(due).await;
                due
            }
            Pace::InFlight(orders) if number < orders.into() => start,
            Pace::InFlight(_) => {
                ends.acquire().await?.forget();
                Instant::now()
            }
        };
        let shared = Arc::clone(&shared);
        requests.spawn(async move {
            let (storefront, connections, answers) = &*shared;
            let _connection = connections.acquire().await;
            let _ = answers.send((due, storefront.place(order).await));
        });
        while let Some(finished) = requests.try_join_next() {
            finished?;
        }
    }
    requests.join_all().await;
    Ok(())
}

async fn watch(
    database: &str,
    mut answers: mpsc::UnboundedReceiver<Answer>,
    ends: &Semaphore,
    progress: &Progress,
) -> Result<Run> {
    let mut lookout = Lookout::connect(database).await?;
    let (mut accepted, mut samples, mut open) = (Vec::new(), Vec::new(), HashMap::new());
    let mut last_sign_of_life = Instant::now();
    while !(answers.is_closed() && answers.is_empty() && open.is_empty()) {
        sleep(LOOK_PAUSE + LOOK_PAUSE_AN_ORDER * open.len() as u32).await;
        if open.is_empty() {
            last_sign_of_life = Instant::now();
        }
        while let Ok((due, answer)) = answers.try_recv() {
            let order = answer?;
            open.insert(order.order_id, due);
            accepted.push(order);
        }
        let ids: Vec<i64> = open.keys().copied().collect();
        for row in lookout.ended(database, &ids).await? {
            last_sign_of_life = Instant::now();
            samples.extend(open.remove(&row.get(0)).map(|due| last_sign_of_life - due));
            ends.add_permits(1);
        }
        progress.accepted.set(accepted.len());
        progress.ended.set(samples.len());
        ensure!(
            last_sign_of_life.elapsed() < STALL_LIMIT,
            "{} orders are open, such as order {}, and none has ended for {STALL_LIMIT:?}",
            ids.len(),
            ids.iter().min().unwrap_or(&0),
        );
    }
    Ok(Run { accepted, latencies: Latencies::new(samples) })
}

/// A connection to the orders database, which is made again if it is lost.
struct Lookout {
    orders: Client,
    look: Statement,
}

impl Lookout {
    async fn connect(database: &str) -> Result<Self> {
        let orders = connect(database).await?;
        // The look is planned once. The table starts empty, and a plan made then would go on scanning all of it.
        orders.batch_execute("SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off").await?;
        let look = orders.prepare("SELECT id FROM orders WHERE id = ANY($1) AND status <> 'PENDING'").await?;
        Ok(Self { orders, look })
    }

    /// Those of the orders that have ended.
    async fn ended(&mut self, database: &str, ids: &[i64]) -> Result<Vec<Row>> {
        let started = Instant::now();
        loop {
            match self.orders.query(&self.look, &[&ids]).await {
                Err(_) if started.elapsed() < STALL_LIMIT => sleep(RECONNECT_PAUSE).await,
                rows => return Ok(rows?),
            }
            if let Ok(again) = Self::connect(database).await {
                *self = again;
            }
        }
    }
}
