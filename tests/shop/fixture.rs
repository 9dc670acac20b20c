//! A stocked shop for one test, on servers that the tests share.

use crate::topics::Topics;
use anyhow::{Context, Result};
use sagastream_auditor::{
    Accepted, Article, Audit, Books, Catalogue, Ending, Line, Order, Pace, Progress, Storefront, Workload,
    audit, run_load,
};
use sagastream_proto::{Encoding, Envelope};
use sagastream_stack::{DataFolder, Extent, Kafka, Plan, Postgres, Role, Shop, wait_for};
use serde_json::Value;
use std::process::Command;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

/// A SKU of which there is just one.
pub(crate) const LAST_ITEM: &str = "LAST-ONE";

/// Orders a second: enough to keep sagas in flight, and little enough for a busy machine.
pub(crate) const RATE: u32 = 50;

/// The order saga with each `(text, replacement)` made. No deadline passes unless one of those says so:
/// a slow machine cancels no order, and no timeout makes up for a message that was lost.
pub(crate) fn patient_saga(changes: &[(&str, &str)]) -> String {
    let patient = [
        (r#"timeout = "10s""#, r#"timeout = "10m" # reserve"#),
        (r#"timeout = "30s" }"#, r#"timeout = "10m" } # release"#),
        (r#"timeout = "30s""#, r#"timeout = "10m" # charge"#),
    ];
    let saga = include_str!("../../topology/sagas/order.toml").to_owned();
    patient.iter().chain(changes).fold(saga, |saga, (text, replacement)| {
        assert!(saga.contains(text), "the order saga has no {text}");
        saga.replace(text, replacement)
    })
}

/// The shared servers, which end with the test process, and a turn on them.
pub(crate) struct Servers {
    pub(crate) kafka: &'static Kafka,
    pub(crate) postgres: &'static Postgres,
    _turn: SemaphorePermit<'static>,
}

impl Servers {
    pub(crate) async fn share() -> Result<Self> {
        static SERVERS: OnceCell<(Kafka, Postgres)> = OnceCell::const_new();
        // More shops than this would run Postgres out of connections on a machine with many cores.
        static TURNS: Semaphore = Semaphore::const_new(3);
        let start = async || {
            let folder = DataFolder::temporary()?;
            tokio::try_join!(Kafka::start(&folder), Postgres::start(&folder))
        };
        let (kafka, postgres) = SERVERS.get_or_try_init(start).await?;
        Ok(Self { kafka, postgres, _turn: TURNS.acquire().await? })
    }
}

pub(crate) struct Fixture {
    pub(crate) shop: Shop,
    pub(crate) topics: Topics,
    pub(crate) catalogue: Catalogue,
    pub(crate) storefront: Storefront,
    /// All that the audit expects to find.
    pub(crate) accepted: Vec<Accepted>,
    _servers: Servers,
}

impl Fixture {
    pub(crate) async fn start() -> Result<Self> {
        Self::start_with(|_| {}).await
    }

    pub(crate) async fn start_with(change: impl FnOnce(&mut Plan)) -> Result<Self> {
        Self::start_adjusted(change, |_, _| {}).await
    }

    /// `adjust` adds options or environment variables to each process's command.
    pub(crate) async fn start_adjusted(
        change: impl FnOnce(&mut Plan),
        adjust: impl Fn(Role, &mut Command),
    ) -> Result<Self> {
        let servers = Servers::share().await?;
        let mut plan = Plan {
            sagastream: env!("CARGO_BIN_EXE_sagastream").into(),
            shop: env!("CARGO_BIN_EXE_shop").into(),
            saga: patient_saga(&[]),
            extent: Extent::OrderSaga,
            encoding: Encoding::Json,
            brokers: servers.kafka.brokers(),
            database: servers.postgres.server().clone(),
            prefix: Plan::unique_prefix("test"),
        };
        change(&mut plan);
        let topics = Topics::new(&plan.brokers, &plan.prefix);
        let shop = Shop::start_adjusted(&DataFolder::temporary()?, plan, adjust).await?;
        let mut catalogue = Workload::catalogue();
        catalogue.insert(LAST_ITEM.into(), Article { price: 395_000, supply: 1 });
        let storefront = Storefront::new(&shop.access())?;
        storefront.stock(&catalogue).await?;
        Ok(Self { shop, topics, catalogue, storefront, accepted: Vec::new(), _servers: servers })
    }

    pub(crate) async fn place(&mut self, order: Order) -> Result<Accepted> {
        let accepted = self.shop.supervise(self.storefront.place(order)).await?;
        self.accepted.push(accepted.clone());
        Ok(accepted)
    }

    /// Places so many of the standard workload's orders, and waits for them to end.
    pub(crate) async fn run_workload(&mut self, orders: usize) -> Result<()> {
        let (access, progress) = (self.shop.access(), Progress::default());
        let run = self
            .shop
            .supervise(run_load(&access, Workload::new(1).take(orders), Pace::Rate(RATE), &progress))
            .await?;
        self.accepted.extend(run.accepted);
        Ok(())
    }

    /// Waits for the shop to come to rest, and fails the test unless its audit is clean.
    pub(crate) async fn clean_audit(&mut self) -> Result<Audit> {
        let access = self.shop.access();
        let books = self.shop.supervise(Books::read_settled(&access)).await?;
        let audit = audit(&self.catalogue, &self.accepted, &books);
        assert!(audit.is_clean(), "{audit}");
        Ok(audit)
    }

    /// Waits until the processor shows the order's saga in `state`.
    pub(crate) async fn saga_in(&self, order: &Accepted, state: &str) -> Result<Value> {
        let path = format!("/api/v1/sagas/{}", order.saga_id);
        let probe =
            async || Ok(self.shop.get(Role::Processor, &path).await.ok().filter(|it| it["state"] == state));
        wait_for(&format!("{} to be {state}", order.saga_id), probe)
            .await
            .with_context(|| self.shop.log_tails())
    }

    /// Sends a message to one of the application's topics, and waits until the processor has taken it.
    pub(crate) async fn tell(
        &self,
        topic: &str,
        saga_id: &str,
        kind: &str,
        fields: Envelope<'_>,
    ) -> Result<()> {
        let message_id = Plan::unique_prefix("message").into();
        let message = Envelope { message_id, kind: kind.into(), saga_id: saga_id.into(), ..fields };
        self.topics.send(&format!("order-saga.{topic}"), &message, &self.shop.plan().app()).await
    }

    /// The kinds of an order's entries in the gateway simulator's ledger.
    pub(crate) fn ledger_of(&self, order: &Accepted) -> Result<Vec<String>> {
        let ledger = std::fs::read_to_string(self.shop.access().ledger)?;
        let entries = ledger.lines().flat_map(serde_json::from_str::<Value>);
        let own = entries.filter(|entry| entry["orderId"] == order.order_id);
        Ok(own.map(|entry| entry["kind"].as_str().expect("a kind").to_owned()).collect())
    }

    /// A SKU's counts by the inventory service: on hand, held and sold.
    pub(crate) async fn stock(&self, sku: &str) -> Result<[i64; 3]> {
        let stock = self.shop.get(Role::Inventory, &format!("/stock/{sku}")).await?;
        Ok(["onHand", "held", "sold"].map(|count| stock[count].as_i64().expect("a count")))
    }
}

/// An order for so many of the last item.
pub(crate) fn last_item(qty: i64, card: &'static str, should_end: &'static [Ending]) -> Order {
    Order {
        customer_id: "c-1".into(),
        card,
        items: vec![Line { sku: LAST_ITEM.into(), qty }],
        should_end,
        ..Order::default()
    }
}

/// The states that a saga has passed through.
pub(crate) fn states(saga: &Value) -> Vec<&str> {
    let history = saga["history"].as_array().expect("a saga has a history");
    let mut states: Vec<_> =
        history.iter().map(|moment| moment["state"].as_str().expect("a state")).collect();
    states.dedup();
    states
}
