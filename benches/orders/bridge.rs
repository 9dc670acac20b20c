//! The example bridge, in front of an API that only notes each key.

use crate::SAGASTREAM;
use crate::commands::Driver;
use anyhow::{Result, ensure};
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use sagastream_stack::{DataFolder, Kafka, Port, Postgres, Process};
use sagastream_transport::{KafkaSettings, listen_on};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/bridge/bridge.toml");

/// Each idempotency key's ticket.
type Tickets = Arc<Mutex<HashMap<Vec<u8>, usize>>>;

async fn open(State(tickets): State<Tickets>, headers: HeaderMap, _: Bytes) -> (StatusCode, Json<Value>) {
    let key = headers.get("idempotency-key").map(HeaderValue::as_bytes).unwrap_or_default();
    let mut tickets = tickets.lock().expect("no holder panics");
    let next = tickets.len();
    (StatusCode::CREATED, Json(json!({ "id": *tickets.entry(key.into()).or_insert(next), "status": "open" })))
}

pub(crate) async fn time(
    folder: &DataFolder,
    kafka: &Kafka,
    postgres: &Postgres,
    seconds: u32,
) -> Result<()> {
    let (tickets, listener, port) = (Tickets::default(), listen_on("127.0.0.1:0".parse()?)?, Port::claim()?);
    let (brokers, address) = (kafka.brokers(), port.address().to_string());
    let driver =
        Driver::new(&KafkaSettings::new(&brokers), "tickets", ["OpenTicket", "TicketOpened"]).await?;

    let mut command = Command::new(SAGASTREAM);
    command.args(["bridge", FILE, "--brokers", &brokers, "--listen", &address]);
    command.env("BRIDGE_DATABASE", postgres.create_database("tickets").await?);
    command.env("TICKETS_URL", format!("http://{}", listener.local_addr()?)).env("TICKETS_TOKEN", "any");
    let api = Router::new().route("/tickets", post(open)).with_state(tickets.clone());
    tokio::spawn(axum::serve(listener, api).into_future());
    let mut bridge = Process::spawn(folder, "bridge", command)?;
    let (http, url) = (reqwest::Client::builder().no_proxy().build()?, format!("http://{address}/ready"));
    bridge
        .wait_until_ready(async || http.get(&url).send().await.is_ok_and(|it| it.status().is_success()))
        .await?;

    let sent = driver.time("bridge", seconds).await?;
    bridge.stop().await?;
    let opened = tickets.lock().expect("no holder panics").len();
    ensure!(opened == sent, "{sent} commands opened {opened} tickets");
    Ok(())
}
