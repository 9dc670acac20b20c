//! A simulator of a payment gateway. No money moves: it writes a ledger.

mod ledger;

use crate::group_commit::{self, Queue};
use crate::http::{self, Answer, Body, Problem};
use anyhow::{Context, Result};
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use ledger::{Entry, Key, Ledger, Request};
use sagastream_kit::CancellationToken;
use std::net::SocketAddr;
use std::path::Path;

type Desk = Queue<Request, Option<Entry>>;

fn routes(desk: Desk) -> Router {
    let look_up = async |State(desk), key: Result<Query<Key>, QueryRejection>| {
        let Query(key) = key.map_err(|refusal| Problem::bad_request(refusal.body_text()))?;
        submit(desk, Request::LookUp(key)).await
    };
    Router::new()
        .route("/charges", post(|State(desk), Body(it)| submit(desk, Request::Charge(it))).get(look_up))
        .route("/voids", post(|State(desk), Body(it)| submit(desk, Request::Void(it))))
        .route("/captures", post(|State(desk), Body(it)| submit(desk, Request::Capture(it))))
        .route("/refunds", post(|State(desk), Body(it)| submit(desk, Request::Refund(it))))
        .with_state(desk)
}

async fn submit(desk: Desk, request: Request) -> Answer<Response> {
    Ok(match desk.submit(request).await? {
        Some(entry) => Json(entry).into_response(),
        None => Json(serde_json::json!({ "kind": "none" })).into_response(),
    })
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
