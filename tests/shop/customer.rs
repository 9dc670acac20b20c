//! Customers of the whole shop, who use nothing but its HTTP routes.

use crate::fixture::Fixture;
use anyhow::{Context, Result};
use reqwest::Method;
use sagastream_auditor::{Accepted, Article, Ending, Line, Order};
use sagastream_stack::{Role, wait_for};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};

/// Of each SKU that [`Mall::place`] orders. It earns five points.
const PRICE: i64 = 5_000;
const MAX_PURCHASES: usize = 60;

/// A whole shop in which many stories run side by side.
pub(crate) struct Mall {
    pub(crate) it: Fixture,
    pub(crate) http: reqwest::Client,
    placed: RefCell<Vec<Accepted>>,
    taken: Cell<usize>,
}

/// An order for a SKU of which there is one, and which no other order wants.
pub(crate) struct Purchase<'a> {
    mall: &'a Mall,
    pub(crate) order: Accepted,
}

impl Mall {
    pub(crate) async fn open(mut it: Fixture) -> Result<Self> {
        it.catalogue
            .extend((0..MAX_PURCHASES).map(|n| (format!("ONE-{n}"), Article { price: PRICE, supply: 1 })));
        it.storefront.stock(&it.catalogue).await?;
        let http = reqwest::Client::builder().no_proxy().build()?;
        Ok(Self { it, http, placed: RefCell::default(), taken: Cell::new(0) })
    }

    /// A new customer's order, which is out of stock if it should be rejected.
    pub(crate) fn order(&self, saga: &str, card: &'static str, should_end: &'static [Ending]) -> Order {
        let number = self.taken.replace(self.taken.get() + 1);
        let qty = if should_end == [Ending::Rejected] { 2 } else { 1 };
        let items = vec![Line { sku: format!("ONE-{number}"), qty }];
        let mut order =
            Order { customer_id: format!("c-{number}"), card, items, should_end, ..Order::default() };
        order.choices.insert("saga".into(), saga.into());
        if saga == "five-steps" {
            order.choices.insert("phone".into(), "555-0100".into());
            order.choices.insert("shipTo".into(), json!({ "address": "1 Example Street", "country": "VN" }));
        }
        order
    }

    pub(crate) async fn place(&self, order: Order) -> Result<Purchase<'_>> {
        let order = self.it.storefront.place(order).await?;
        self.placed.borrow_mut().push(order.clone());
        Ok(Purchase { mall: self, order })
    }

    pub(crate) async fn buy(
        &self,
        saga: &str,
        card: &'static str,
        should_end: &'static [Ending],
    ) -> Result<Purchase<'_>> {
        self.place(self.order(saga, card, should_end)).await
    }

    /// Gives the answer's status.
    pub(crate) async fn send(&self, method: Method, role: Role, path: &str, body: Value) -> Result<u16> {
        Ok(self
            .http
            .request(method, self.it.shop.url(role) + path)
            .json(&body)
            .send()
            .await?
            .status()
            .as_u16())
    }

    /// Waits until `GET path` has `value` at the JSON pointer `field`, and gives the whole answer.
    pub(crate) async fn sees(
        &self,
        role: Role,
        path: &str,
        field: &str,
        value: impl Into<Value>,
    ) -> Result<Value> {
        let (value, mut last) = (value.into(), Value::Null);
        let probe = async || {
            last = self.it.shop.get(role, path).await.unwrap_or_default();
            Ok((last.pointer(field) == Some(&value)).then(|| last.clone()))
        };
        let seen = wait_for(&format!("{field} of {path} to be {value}"), probe).await;
        seen.with_context(|| format!("{last:#}\n{}", self.it.shop.log_tails()))
    }

    pub(crate) async fn clean_audit(&mut self) -> Result<()> {
        self.it.accepted.append(self.placed.get_mut());
        self.it.clean_audit().await.map(drop)
    }
}

impl Purchase<'_> {
    /// `{id}`, `{sku}` and `{customer}` in the path are this order's.
    pub(crate) fn path(&self, pattern: &str) -> String {
        let Accepted { order_id, order, .. } = &self.order;
        let path = pattern.replace("{id}", &order_id.to_string()).replace("{sku}", &order.items[0].sku);
        path.replace("{customer}", &order.customer_id)
    }

    pub(crate) async fn sees(
        &self,
        role: Role,
        path: &str,
        field: &str,
        value: impl Into<Value>,
    ) -> Result<Value> {
        self.mall.sees(role, &self.path(path), field, value).await
    }

    /// Waits for the ending that it should have, and gives the reason.
    pub(crate) async fn ends(&self) -> Result<String> {
        let order = self
            .sees(Role::Orders, "/orders/{id}", "/status", self.order.order.should_end[0].status())
            .await?;
        Ok(order["reason"].as_str().unwrap_or_default().to_owned())
    }

    /// Waits for its saga's `/state` or `/status`, as the page asks for it.
    pub(crate) async fn saga_has(&self, field: &str, value: &str) -> Result<Value> {
        self.sees(Role::Orders, "/page/history/{id}", field, value).await
    }

    pub(crate) async fn cancel(&self) -> Result<u16> {
        self.mall.send(Method::POST, Role::Orders, &self.path("/orders/{id}/cancel"), Value::Null).await
    }

    /// Waits for its password to reach the simulated phone.
    pub(crate) async fn password(&self) -> Result<String> {
        let message = self.sees(Role::Orders, "/page/phone/{id}", "/phone", "555-0100").await?;
        Ok(message["password"].as_str().context("a password")?.to_owned())
    }

    pub(crate) async fn enter(&self, password: &str) -> Result<u16> {
        let body = json!({ "password": password });
        self.mall.send(Method::POST, Role::Orders, &self.path("/orders/{id}/password"), body).await
    }

    /// Enters the right password.
    pub(crate) async fn authorise(&self) -> Result<()> {
        assert_eq!(self.enter(&self.password().await?).await?, 202);
        Ok(())
    }

    /// The kinds of its entries in the gateway simulator's ledger.
    pub(crate) fn ledger(&self) -> Result<Vec<String>> {
        self.mall.it.ledger_of(&self.order)
    }

    pub(crate) async fn ledger_becomes(&self, kinds: &[&str]) -> Result<()> {
        let what = format!("{kinds:?} in the ledger of {}", self.order.saga_id);
        wait_for(&what, async || Ok((self.ledger()? == kinds).then_some(()))).await
    }
}
