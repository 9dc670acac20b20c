//! The shop's HTTP routes, as a customer and a shopkeeper use them.

use crate::{Accepted, Access, CURRENCY, Catalogue, Order};
use anyhow::{Context, Result, ensure};
use reqwest::{Client, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// How long an order is sent again while the order service, or its database, is away.
const PATIENCE: Duration = Duration::from_secs(120);

const RETRY_PAUSE: Duration = Duration::from_millis(100);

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

    /// Places an order. While its fate is unknown, it is sent again under the same `Idempotency-Key`.
    pub async fn place(&self, order: Order) -> Result<Accepted> {
        let key = uuid::Uuid::new_v4().to_string();
        let started = Instant::now();
        let (status, body) = loop {
            match self.post(&order, &key).await {
                Ok(answer) => break answer,
                Err(error) if started.elapsed() > PATIENCE => {
                    return Err(error).context("cannot place an order");
                }
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        };
        ensure!(status == StatusCode::ACCEPTED, "POST /orders answered {status}: {body}");
        let Answer { order_id, saga_id } =
            serde_json::from_str(&body).context("cannot read an order's answer")?;
        Ok(Accepted { order_id, saga_id, order })
    }

    /// Fails only where trying again can help.
    async fn post(&self, order: &Order, key: &str) -> Result<(StatusCode, String)> {
        let request = self.http.post(format!("{}/orders", self.orders)).header("Idempotency-Key", key);
        let response = request.json(order).send().await?;
        let (status, body) = (response.status(), response.text().await?);
        ensure!(status != StatusCode::SERVICE_UNAVAILABLE, "POST /orders answered {status}: {body}");
        Ok((status, body))
    }

    async fn put(&self, url: String, body: Value) -> Result<()> {
        let response = self.http.put(&url).json(&body).send().await?;
        let status = response.status();
        ensure!(status.is_success(), "PUT {url} answered {status}: {}", response.text().await?);
        Ok(())
    }
}
