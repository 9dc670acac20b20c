//! The shop's page. A browser talks to one address, so the page's calls to the other processes are passed on.

use crate::http::{self, Answer, Body, Name, OrderId, Problem};
use crate::saga::{Saga, saga_id};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use reqwest::{Client, Url};
use serde_json::Value;
use std::sync::Arc;

const POLICY: &str = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'";

/// The processes that the page shows or switches. It leaves out what needs one that is not given.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "For the page")]
pub struct Neighbours {
    /// The processor's base URL, for an order's history
    #[arg(long, value_name = "URL", value_parser = http::base_url)]
    processor: Option<Url>,
    /// The inventory service's base URL, for stock
    #[arg(long, value_name = "URL", value_parser = http::base_url)]
    inventory: Option<Url>,
    /// The payment service's base URL, for the simulated phone
    #[arg(long, value_name = "URL", value_parser = http::base_url)]
    payment: Option<Url>,
    /// The gateway simulator's base URL, for its faults
    #[arg(long, value_name = "URL", value_parser = http::base_url)]
    gateway: Option<Url>,
}

struct Page {
    neighbours: Neighbours,
    client: Client,
}

type OfPage = State<Arc<Page>>;

pub(crate) fn routes(neighbours: Neighbours, sagas: Vec<Saga>) -> anyhow::Result<Router> {
    let file = |media_type: &'static str, text: &'static str| {
        get(async move || {
            ([(header::CONTENT_TYPE, media_type), (header::CONTENT_SECURITY_POLICY, POLICY)], text)
        })
    };
    Ok(Router::new()
        .route("/", file("text/html; charset=utf-8", include_str!("page.html")))
        .route("/page/page.css", file("text/css; charset=utf-8", include_str!("page.css")))
        .route("/page/page.js", file("text/javascript; charset=utf-8", include_str!("page.js")))
        .route("/page/sagas", get(move || std::future::ready(Json(sagas.clone()))))
        .route("/page/history/{id}", get(history))
        .route("/page/stock/{sku}", get(stock))
        .route("/page/phone/{id}", get(phone))
        .route("/page/faults", get(faults).put(set_faults))
        .with_state(Arc::new(Page { neighbours, client: http::client()? })))
}

async fn history(State(page): OfPage, OrderId(id): OrderId) -> Answer<Response> {
    page.pass_on(&page.neighbours.processor, "processor", &["api", "v1", "sagas", &saga_id(id)], None).await
}

async fn stock(State(page): OfPage, Name(sku): Name) -> Answer<Response> {
    page.pass_on(&page.neighbours.inventory, "inventory", &["stock", &sku], None).await
}

async fn phone(State(page): OfPage, OrderId(id): OrderId) -> Answer<Response> {
    page.pass_on(&page.neighbours.payment, "payment", &["simulated-phone", &id.to_string()], None).await
}

async fn faults(State(page): OfPage) -> Answer<Response> {
    page.pass_on(&page.neighbours.gateway, "gateway", &["faults"], None).await
}

async fn set_faults(State(page): OfPage, Body(faults): Body<Value>) -> Answer<Response> {
    page.pass_on(&page.neighbours.gateway, "gateway", &["faults"], Some(faults)).await
}

impl Page {
    /// A `PUT` if there is a body, and else a `GET`.
    async fn pass_on(
        &self,
        base: &Option<Url>,
        name: &str,
        path: &[&str],
        body: Option<Value>,
    ) -> Answer<Response> {
        let base = base
            .as_ref()
            .ok_or_else(|| Problem::not_found(format!("orders was started without --{name}")))?;
        let url = http::under(base, path);
        let request = match body {
            Some(body) => self.client.put(url).json(&body),
            None => self.client.get(url),
        };
        let away = |_| Problem::new(StatusCode::BAD_GATEWAY, format!("{name} doesn't answer"));
        let answer = request.send().await.map_err(away)?;
        let status = answer.status();
        Ok((status, [(header::CONTENT_TYPE, "application/json")], answer.bytes().await.map_err(away)?)
            .into_response())
    }
}
