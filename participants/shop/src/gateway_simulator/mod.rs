//! A simulator of a payment gateway. No money moves: it writes a ledger.

mod faults;
mod ledger;

use crate::group_commit::{self, Queue};
use crate::http::{self, Answer, Body, Params, Problem};
use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use faults::Faults;
use ledger::{Charge, Entry, Ledger, Request};
use sagastream_kit::CancellationToken;
use std::net::SocketAddr;
use std::path::Path;
use tokio::sync::watch;

#[derive(Clone)]
struct Desk {
    ledger: Queue<Request, Option<Entry>>,
    switches: watch::Sender<Faults>,
}

fn routes(ledger: Queue<Request, Option<Entry>>) -> Router {
    let charge = |State(desk), Body(it)| pay(desk, it, Request::Charge);
    Router::new()
        .route("/charges", post(charge).get(|State(desk), Params(it)| call(desk, Request::LookUp(it))))
        .route("/holds", post(|State(desk), Body(it)| pay(desk, it, Request::Hold)))
        .route("/voids", post(|State(desk), Body(it)| call(desk, Request::Void(it))))
        .route("/captures", post(|State(desk), Body(it)| call(desk, Request::Capture(it))))
        .route("/refunds", post(|State(desk), Body(it)| call(desk, Request::Refund(it))))
        .route("/releases", post(|State(desk), Body(it)| call(desk, Request::Release(it))))
        .route("/faults", get(async |State(desk): State<Desk>| Json(desk.faults())).put(switch))
        .with_state(Desk { ledger, switches: watch::Sender::default() })
}

async fn pay(desk: Desk, charge: Charge, request: fn(Charge, Faults) -> Request) -> Answer<Response> {
    let faults = desk.faults().with_card(&charge.card, charge.hold.is_some());
    desk.submit(request(charge, faults), faults).await
}

async fn call(desk: Desk, request: Request) -> Answer<Response> {
    desk.submit(request, desk.faults()).await
}

async fn switch(State(desk): State<Desk>, Body(faults): Body<Faults>) -> Answer<Json<Faults>> {
    faults.check()?;
    if desk.switches.send_replace(faults).capture_late && !faults.capture_late {
        desk.ledger.submit(Request::CaptureAllLate).await?;
    }
    Ok(Json(faults))
}

impl Desk {
    fn faults(&self) -> Faults {
        *self.switches.borrow()
    }

    /// A slow call waits before it reaches the ledger, and so holds up no other.
    async fn submit(&self, request: Request, faults: Faults) -> Answer<Response> {
        if faults.down {
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the gateway is down"));
        } else if !faults.delay().is_zero() {
            tokio::time::sleep(faults.delay()).await;
        }
        Ok(match self.ledger.submit(request).await? {
            Some(entry) => Json(entry).into_response(),
            None => Json(serde_json::json!({ "kind": "none" })).into_response(),
        })
    }
}

pub(crate) async fn serve(path: &Path, listen: SocketAddr, stop: CancellationToken) -> Result<()> {
    let mut ledger =
        Ledger::open(path).with_context(|| format!("cannot open the ledger {}", path.display()))?;
    let (queue, mut batches) = group_commit::queue();

    // After a failed write only the file knows what happened, so the simulator ends.
    let keep_ledger = async {
        while let Some((requests, waiting)) = batches.next().await {
            let answers: Vec<_> = requests.into_iter().map(|request| ledger.enter(request)).collect();
            ledger.sync().await.context("cannot write the ledger")?;
            waiting.answer(answers);
        }
        Ok(())
    };
    tokio::select! {
        result = http::serve(routes(queue).merge(http::ready(|| true)), listen, stop) => result,
        Err(error) = keep_ledger => Err(error),
    }
}
