//! A shop behind a [`Courier`], on which several stories can run side by side.

use crate::courier::Courier;
use crate::fixture::{Fixture, patient_saga};
use anyhow::Result;
use sagastream_auditor::{Accepted, Article, Audit, Ending, Line, Order};
use sagastream_proto::Envelope;
use sagastream_stack::{Role, wait_for};
use serde_json::Value;
use std::cell::{Cell, RefCell};

/// [`patient_saga`], with the participants that the courier stands in for.
pub(crate) fn order_saga(changes: &[(&str, &str)]) -> String {
    patient_saga(&[&[(r#"participant = ""#, r#"participant = "far-"#)], changes].concat())
}

pub(crate) struct Stage {
    pub(crate) it: Fixture,
    courier: Courier,
    placed: RefCell<Vec<Accepted>>,
    /// How many SKUs have been given to stories.
    taken: Cell<usize>,
}

/// One order's part on a stage. The order is for one of a SKU that no other order wants.
pub(crate) struct Story<'a> {
    stage: &'a Stage,
    pub(crate) order: Accepted,
}

const MAX_STORIES: usize = 20;

impl Stage {
    pub(crate) async fn start(saga: String) -> Result<Self> {
        let mut it = Fixture::start_with(|plan| plan.saga = saga).await?;
        let props = (0..MAX_STORIES).map(|number| (prop(number), Article { price: 1_000, supply: 1 }));
        it.catalogue.extend(props);
        it.storefront.stock(&it.catalogue).await?;
        Ok(Self {
            courier: Courier::start(it.shop.plan()).await?,
            it,
            placed: RefCell::default(),
            taken: Cell::new(0),
        })
    }

    /// Places an order, and holds back its messages of these types. It is out of stock if it should be
    /// rejected.
    pub(crate) async fn place(
        &self,
        card: &'static str,
        should_end: &'static [Ending],
        held: &[&'static str],
    ) -> Result<Story<'_>> {
        let number = self.taken.replace(self.taken.get() + 1);
        let items =
            vec![Line { sku: prop(number), qty: if should_end == [Ending::Rejected] { 2 } else { 1 } }];
        let order = self
            .it
            .storefront
            .place(Order { customer_id: "c-1".into(), card, items, should_end, ..Order::default() })
            .await?;
        self.placed.borrow_mut().push(order.clone());
        let story = self.story(order);
        story.hold(held);
        Ok(story)
    }

    pub(crate) fn story(&self, order: Accepted) -> Story<'_> {
        Story { stage: self, order }
    }

    pub(crate) async fn clean_audit(&mut self) -> Result<Audit> {
        self.it.accepted.append(self.placed.get_mut());
        self.it.clean_audit().await
    }
}

fn prop(number: usize) -> String {
    format!("PROP-{number}")
}

impl Story<'_> {
    pub(crate) fn hold(&self, kinds: &[&'static str]) {
        self.stage.courier.hold(&self.order.saga_id, kinds);
    }

    pub(crate) fn lose_held(&self) {
        self.stage.courier.lose_held(&self.order.saga_id);
    }

    /// Its commands and replies of one type, whether or not they were delivered.
    pub(crate) fn sent(&self, kind: &str) -> Vec<Envelope<'static>> {
        let mut messages = self.stage.courier.picked_up(&self.order.saga_id);
        messages.retain(|message| message.kind == kind);
        messages
    }

    pub(crate) async fn wait_until_sent(&self, kind: &str, times: usize) -> Result<()> {
        self.wait(&format!("{times} of {kind}"), async || Ok((self.sent(kind).len() >= times).then_some(())))
            .await
    }

    /// Waits until the processor shows the saga with this `state` or `status`.
    pub(crate) async fn reaches(&self, goal: &str) -> Result<Value> {
        let there = |saga: &Value| saga["state"] == goal || saga["status"] == goal;
        self.wait(goal, async || Ok(self.saga().await.ok().filter(there))).await
    }

    pub(crate) async fn saga(&self) -> Result<Value> {
        self.stage.it.shop.get(Role::Processor, &format!("/api/v1/sagas/{}", self.order.saga_id)).await
    }

    /// Waits until the orders service shows an end, and gives the order.
    pub(crate) async fn end(&self) -> Result<Value> {
        let path = format!("/orders/{}", self.order.order_id);
        let ended = async || {
            Ok(Some(self.stage.it.shop.get(Role::Orders, &path).await?)
                .filter(|it| it["status"] != "PENDING"))
        };
        self.wait("its end", ended).await
    }

    /// Of its SKU: on hand, held and sold.
    pub(crate) async fn stock(&self) -> Result<[i64; 3]> {
        self.stage.it.stock(&self.order.order.items[0].sku).await
    }

    /// The kinds of its entries in the gateway simulator's ledger.
    pub(crate) fn ledger(&self) -> Result<Vec<String>> {
        self.stage.it.ledger_of(&self.order)
    }

    /// The types of its events on the outcome topic.
    pub(crate) fn events(&self) -> Result<Vec<String>> {
        self.stage.it.topics.kinds_of("order.events", &self.order)
    }

    /// Sends a cancel or an outside event, and waits until the processor has taken it.
    pub(crate) async fn request(&self, kind: &'static str) -> Result<()> {
        self.stage.it.tell("requests", &self.order.saga_id, kind, Envelope::default()).await
    }

    /// Sends an operator's command, and waits until the processor has taken it.
    pub(crate) async fn operate(&self, kind: &'static str, fields: Envelope<'static>) -> Result<()> {
        let signed =
            Envelope { author: Some("on-call".into()), reason: Some("it was stuck".into()), ..fields };
        self.stage.it.tell("operations", &self.order.saga_id, kind, signed).await
    }

    /// A failure comes with all that is known of the saga.
    pub(crate) async fn wait<T>(
        &self,
        what: &str,
        probe: impl AsyncFnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let error = match wait_for(&format!("{what} of {}", self.order.saga_id), probe).await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let sent: Vec<_> =
            self.stage.courier.picked_up(&self.order.saga_id).into_iter().map(|it| it.kind).collect();
        let (saga, logs) = (self.saga().await.unwrap_or_default(), self.stage.it.shop.log_tails());
        anyhow::bail!("{error:#}\n{sent:?}\n{saga:#}\n{logs}")
    }
}
