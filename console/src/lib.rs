//! The HTTP API of a processor instance.

mod advertise;
mod owners;
mod sagas;

pub use advertise::{BadAdvertise, advertised_url};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use sagastream_processor::{Processor, Sagas};
use sagastream_transport::telemetry::METRICS_CONTENT_TYPE;
use std::sync::Arc;

type Instance = Arc<Processor<Sagas>>;

/// The routes `/ready`, `/metrics` and `/api/v1/sagas/{id}`, and the one by which instances ask each other.
pub fn router(processor: Instance) -> Router {
    Router::new()
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .with_state(Arc::clone(&processor))
        .merge(sagas::router(processor))
}

/// Answers every request with 503, for as long as there is no processor yet.
pub fn starting() -> Router {
    Router::new().fallback(async || {
        // So that the client's next request reaches the processor.
        let close = [(header::CONNECTION, "close")];
        (close, error(StatusCode::SERVICE_UNAVAILABLE, "the instance is starting, or waits for Kafka"))
    })
}

async fn ready(State(processor): State<Instance>) -> Response {
    if processor.is_ready() {
        "ready\n".into_response()
    } else {
        error(StatusCode::SERVICE_UNAVAILABLE, "the instance is joining its group or restoring its tasks")
    }
}

async fn metrics(State(processor): State<Instance>) -> Response {
    ([(header::CONTENT_TYPE, METRICS_CONTENT_TYPE)], processor.metrics()).into_response()
}

fn error(status: StatusCode, cause: &str) -> Response {
    (status, Json(serde_json::json!({ "error": cause }))).into_response()
}
