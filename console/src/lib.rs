//! The HTTP API of a processor instance.

use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use sagastream_processor::{Processor, Sagas};
use sagastream_transport::telemetry::METRICS_CONTENT_TYPE;
use std::sync::Arc;

type Instance = Arc<Processor<Sagas>>;

/// The routes `/ready`, `/metrics` and `/api/v1/sagas/{id}`.
pub fn router(processor: Instance) -> Router {
    Router::new()
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .route("/api/v1/sagas/{id}", get(describe))
        .with_state(processor)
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

async fn describe(State(processor): State<Instance>, Path(id): Path<String>) -> Response {
    let saga_id = id.clone();
    match processor.read(&id, move |sagas, saga| Some(sagas.describe(&saga_id, saga?))).await {
        Ok(Some(description)) => Json(description).into_response(),
        Ok(None) => error(
            StatusCode::NOT_FOUND,
            "no saga has this id: it has not started yet, or its retention has passed",
        ),
        Err(unavailable) => error(StatusCode::SERVICE_UNAVAILABLE, &unavailable.to_string()),
    }
}

fn error(status: StatusCode, cause: &str) -> Response {
    (status, Json(serde_json::json!({ "error": cause }))).into_response()
}
