//! The routes that describe one saga, wherever its task runs.

use crate::owners::{APPLICATION_HEADER, OWN_SAGA_PATH, Owners};
use crate::{Instance, error};
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use percent_encoding::percent_decode_str;
use sagastream_processor::Unavailable;
use std::sync::Arc;

type Shared = State<(Instance, Arc<Owners>)>;

pub(crate) fn router(processor: Instance) -> Router {
    let owners = Arc::new(Owners::new(&processor));
    Router::new()
        .route("/api/v1/sagas/{id}", get(describe_any))
        .route(OWN_SAGA_PATH, get(describe_own))
        .with_state((processor, owners))
}

async fn describe_any(State((processor, owners)): Shared, Path(id): Path<String>) -> Response {
    match describe(&processor, &id).await {
        Ok(answer) => answer,
        Err(Unavailable { task }) => owners.ask(&processor, task, &id).await.unwrap_or_else(unavailable),
    }
}

async fn describe_own(State((processor, owners)): Shared, RawQuery(query): RawQuery) -> Response {
    let id = percent_decode_str(query.as_deref().unwrap_or_default()).decode_utf8_lossy();
    let answer = describe(&processor, &id).await.unwrap_or_else(unavailable);
    ([(APPLICATION_HEADER, owners.application.as_str())], answer).into_response()
}

async fn describe(processor: &Instance, id: &str) -> Result<Response, Unavailable> {
    let saga_id = id.to_owned();
    Ok(match processor.read(id, move |sagas, saga| Some(sagas.describe(&saga_id, saga?))).await? {
        Some(description) => Json(description).into_response(),
        None => error(
            StatusCode::NOT_FOUND,
            "no saga has this id: it has not started yet, or its retention has passed",
        ),
    })
}

fn unavailable(cause: impl std::error::Error) -> Response {
    error(StatusCode::SERVICE_UNAVAILABLE, &cause.to_string())
}
