//! The shop's HTTP routes, as a customer and a shopkeeper use them.

use crate::{Accepted, Access, CURRENCY, CancelAnswer, Catalogue, Order};
use anyhow::{Context, Result, bail, ensure};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// How long a request is sent again while the order service, or its database, is away.
const PATIENCE: Duration = Duration::from_secs(120);

const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAX_RETRY_PAUSE: Duration = Duration::from_millis(800);

/// Between looks at the simulated phone.
const PHONE_PAUSE: Duration = Duration::from_millis(200);

/// A client of one shop. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Storefront {
    http: Client,
    orders: String,
    inventory: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    order_id: i64,
    saga_id: String,
}

impl Storefront {
    pub fn new(access: &Access) -> Result<Self> {
        let http = Client::builder().no_proxy().timeout(Duration::from_secs(30)).build()?;
        Ok(Self { http, orders: access.orders.clone(), inventory: access.inventory.clone() })
    }

    /// Sets the price and the stock of everything in the catalogue.
    pub async fn stock(&self, catalogue: &Catalogue) -> Result<()> {
        let prices =
            catalogue.iter().map(|(sku, it)| json!({"sku": sku, "amount": it.price, "currency": CURRENCY}));
        let stock = catalogue.iter().map(|(sku, it)| json!({"sku": sku, "onHand": it.supply}));
        self.put(format!("{}/prices", self.orders), prices.collect()).await?;
        self.put(format!("{}/stock", self.inventory), stock.collect()).await
    }

    /// Places an order, and cancels it or enters its password if it says so. While its fate is unknown, it
    /// is sent again under the same `Idempotency-Key`.
    pub async fn place(&self, order: Order) -> Result<Accepted> {
        let (url, key) = (format!("{}/orders", self.orders), uuid::Uuid::new_v4().to_string());
        let request = || self.http.post(&url).header("Idempotency-Key", &key).json(&order);
        let (status, body) = insist(request).await.context("cannot place an order")?;
        ensure!(status == StatusCode::ACCEPTED, "POST /orders answered {status}: {body}");
        let Answer { order_id, saga_id } =
            serde_json::from_str(&body).context("cannot read an order's answer")?;
        let mut accepted = Accepted { order_id, saga_id, order, cancel: None };
        if let Some(pause) = accepted.order.cancel_after {
            tokio::time::sleep(pause).await;
            accepted.cancel = Some(self.cancel(order_id).await?);
        }
        if accepted.order.enters_password {
            self.enter_password(order_id).await?;
        }
        Ok(accepted)
    }

    /// Waits until the simulated phone shows the order's password.
    async fn enter_password(&self, order_id: i64) -> Result<()> {
        let (phone, started) = (format!("{}/page/phone/{order_id}", self.orders), Instant::now());
        let message = loop {
            tokio::time::sleep(PHONE_PAUSE).await;
            match insist(|| self.http.get(&phone)).await? {
                (StatusCode::OK, message) => break serde_json::from_str::<Value>(&message)?,
                (StatusCode::NOT_FOUND, _) if started.elapsed() < PATIENCE => {}
                (status, body) => bail!("GET {phone} answered {status}: {body}"),
            }
        };
        let url = format!("{}/orders/{order_id}/password", self.orders);
        let entry = json!({ "password": message["password"] });
        let (status, body) = insist(|| self.http.post(&url).json(&entry)).await?;
        ensure!(status == StatusCode::ACCEPTED, "POST {url} answered {status}: {body}");
        Ok(())
    }

    pub async fn cancel(&self, order_id: i64) -> Result<CancelAnswer> {
        let url = format!("{}/orders/{order_id}/cancel", self.orders);
        match insist(|| self.http.post(&url)).await.context("cannot cancel an order")? {
            (StatusCode::ACCEPTED, _) => Ok(CancelAnswer::Taken),
            (StatusCode::CONFLICT, _) => Ok(CancelAnswer::TooLate),
            (status, body) => bail!("POST {url} answered {status}: {body}"),
        }
    }

    async fn put(&self, url: String, body: Value) -> Result<()> {
        let response = self.http.put(&url).json(&body).send().await?;
        let status = response.status();
        ensure!(status.is_success(), "PUT {url} answered {status}: {}", response.text().await?);
        Ok(())
    }
}

/// Sends a request until there is an answer that trying again would not change.
async fn insist(request: impl Fn() -> RequestBuilder) -> Result<(StatusCode, String)> {
    let (started, mut pause) = (Instant::now(), FIRST_RETRY_PAUSE);
    loop {
        match send(request()).await {
            Err(_) if started.elapsed() < PATIENCE => tokio::time::sleep(pause).await,
            answer => return answer,
        }
        pause = MAX_RETRY_PAUSE.min(pause * 2);
    }
}

/// Fails only where trying again can help.
async fn send(request: RequestBuilder) -> Result<(StatusCode, String)> {
    let response = request.send().await?;
    let (status, body) = (response.status(), response.text().await?);
    ensure!(status != StatusCode::SERVICE_UNAVAILABLE, "the answer was {status}: {body}");
    Ok((status, body))
}
