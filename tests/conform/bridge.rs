//! The bridge passes, in front of a mock of its example's API.

use crate::run::{Run, SAGASTREAM};
use crate::servers::Servers;
use anyhow::Result;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use sagastream_stack::{DataFolder, Port, Process};
use serde_json::{Value, json};
use std::process::Command;
use std::sync::{Arc, Mutex};
use tokio::net::TcpListener;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/bridge");

/// A ticket's id is its index.
type Tickets = Arc<Mutex<Vec<Value>>>;
type Answer = (StatusCode, Json<Value>);

async fn open(State(tickets): State<Tickets>, headers: HeaderMap, Json(mut ticket): Json<Value>) -> Answer {
    if ticket["subject"] == "" {
        return (StatusCode::UNPROCESSABLE_ENTITY, Json(json!({"error": "the subject is empty"})));
    }
    let (key, mut tickets) = (headers["idempotency-key"].to_str().unwrap(), tickets.lock().unwrap());
    let id = tickets.iter().position(|ticket| ticket["key"] == key).unwrap_or(tickets.len());
    if id == tickets.len() {
        (ticket["id"], ticket["key"], ticket["status"]) = (id.into(), key.into(), "open".into());
        tickets.push(ticket);
    }
    (StatusCode::CREATED, Json(tickets[id].clone()))
}

async fn find(
    State(tickets): State<Tickets>,
    Path(reference): Path<String>,
) -> Result<Json<Value>, StatusCode> {
    let found = tickets.lock().unwrap().iter().find(|ticket| ticket["reference"] == reference).cloned();
    found.map(Json).ok_or(StatusCode::NOT_FOUND)
}

async fn cancel(State(tickets): State<Tickets>, Path(id): Path<usize>) -> Json<Value> {
    let ticket = &mut tickets.lock().unwrap()[id];
    ticket["status"] = "cancelled".into();
    Json(ticket.clone())
}

async fn serve(tickets: Tickets) -> Result<String> {
    let api = Router::new()
        .route("/tickets", post(open))
        .route("/tickets/by-reference/{*reference}", get(find))
        .route("/tickets/{id}/cancel", post(cancel));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, api.with_state(tickets)).into_future());
    Ok(url)
}

#[tokio::test]
async fn the_bridge_passes_and_opens_as_many_tickets_as_the_warning_says() -> Result<()> {
    let (servers, tickets, port) = (Servers::share().await?, Tickets::default(), Port::claim()?);
    let (brokers, address) = (servers.kafka.brokers(), port.address().to_string());
    servers.create_topics("tickets", &["commands", "replies", "dlt"]).await?;
    let mut command = Command::new(SAGASTREAM);
    command.current_dir(EXAMPLE).args(["bridge", "bridge.toml", "--brokers", &brokers, "--listen", &address]);
    command.env("BRIDGE_DATABASE", servers.postgres.create_database("tickets").await?);
    command.env("TICKETS_URL", serve(tickets.clone()).await?).env("TICKETS_TOKEN", "test-token");
    let mut bridge = Process::spawn(&DataFolder::temporary()?, "bridge", command)?;
    let (http, url) = (reqwest::Client::builder().no_proxy().build()?, format!("http://{address}/ready"));
    bridge
        .wait_until_ready(async || http.get(&url).send().await.is_ok_and(|it| it.status().is_success()))
        .await?;

    let (accepted, refused) = (r#"{"subject": "Test {{number}}"}"#, r#"{"subject": ""}"#);
    let saga = std::path::Path::new(EXAMPLE).join("saga.toml");
    let run =
        Run::agreed(&saga, &brokers, &["--step", "ticket", "--payload", accepted, "--refused", refused])
            .await?;

    run.assert_passed();
    assert_eq!(run.remnants(), [""; 0]);
    let tickets = tickets.lock().unwrap();
    assert!(run.errors.contains(&format!("step `ticket` {} times", tickets.len())));
    assert!(tickets.iter().all(|ticket| ticket["status"] == "cancelled"));
    Ok(())
}
