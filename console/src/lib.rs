//! The HTTP API of a processor instance, its console and its alerts.

mod advertise;
mod api;
mod courier;
mod gauges;
mod guard;
mod model;
mod owners;
mod pages;
mod questions;
mod watch;
mod writer;

pub use advertise::{BadAdvertise, advertised_url};
pub use courier::{Courier, Undelivered};
pub use guard::Admission;
pub use model::*;
pub use watch::model::{
    Handled, Handling, Health, Letter, LetterId, LetterPage, LetterStatus, LetterSummary, Participants,
};
pub use watch::{Watch, Webhook};

use api::failure::Failure;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use sagastream_processor::{Processor, Sagas};
use sagastream_transport::telemetry::METRICS_CONTENT_TYPE;
use std::sync::Arc;

type Instance = Arc<Processor<Sagas>>;

/// Every route of an instance, behind the guard.
pub fn router(processor: Instance, watch: Watch, admission: Admission) -> Router {
    Router::new()
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .with_state((Arc::clone(&processor), watch.clone()))
        .merge(questions::router(Arc::clone(&processor)))
        .merge(watch.router())
        .merge(api::router(processor, watch))
        .merge(pages::router())
        .layer(DefaultBodyLimit::max(guard::MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(Arc::new(admission), guard::guard))
}

/// Answers every request with 503, for as long as there is no processor yet.
pub fn starting() -> Router {
    Router::new().fallback(async || {
        // So that the client's next request reaches the processor.
        let close = [(header::CONNECTION, "close")];
        (close, error(StatusCode::SERVICE_UNAVAILABLE, "the instance is starting, or waits for Kafka"))
    })
}

async fn ready(State((processor, _)): State<(Instance, Watch)>) -> Response {
    if processor.is_ready() {
        "ready\n".into_response()
    } else {
        error(StatusCode::SERVICE_UNAVAILABLE, "the instance is joining its group or restoring its tasks")
    }
}

async fn metrics(State((processor, watch)): State<(Instance, Watch)>) -> Response {
    let text = [processor.metrics(), gauges::render(&processor).await, watch.metrics().await].concat();
    ([(header::CONTENT_TYPE, METRICS_CONTENT_TYPE)], text).into_response()
}

fn error(status: StatusCode, cause: &str) -> Response {
    Failure::new(status, cause).into_response()
}
