//! A simulator of a payment gateway. No money moves: it writes a ledger.

mod ledger;

use crate::group_commit::{self, Queue};
use crate::http::{self, Body};
use anyhow::{Context, Result};
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use ledger::{Entry, Ledger, Request};
use sagastream_kit::CancellationToken;
use std::net::SocketAddr;
use std::path::Path;

type Desk = State<Queue<Request, Entry>>;

pub(crate) async fn serve(path: &Path, listen: SocketAddr, stop: CancellationToken) -> Result<()> {
    let mut ledger =
        Ledger::open(path).with_context(|| format!("cannot open the ledger {}", path.display()))?;
    let (queue, mut batches) = group_commit::queue();
    let charge =
        async |State(queue): Desk, Body(charge)| queue.submit(Request::Charge(charge)).await.map(Json);
    let refund =
        async |State(queue): Desk, Body(refund)| queue.submit(Request::Refund(refund)).await.map(Json);
    let routes =
        Router::new().route("/charges", post(charge)).route("/refunds", post(refund)).with_state(queue);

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
        result = http::serve(routes.merge(http::ready(|| true)), listen, stop) => result,
        Err(error) = keep_ledger => Err(error),
    }
}
