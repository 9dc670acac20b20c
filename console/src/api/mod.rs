//! The routes under `/api/v1`, but for those of `watch`.

mod acting;
mod application;
pub(crate) mod failure;
pub(crate) mod input;
mod listing;
mod reading;

use crate::owners::Owners;
use crate::writer::Writer;
use crate::{Instance, Watch};
use axum::Router;
use axum::http::header;
use axum::routing::{get, post};
use std::sync::Arc;

struct Api {
    processor: Instance,
    owners: Owners,
    writer: Writer,
    watch: Watch,
}

type Shared = axum::extract::State<Arc<Api>>;

pub(crate) fn router(processor: Instance, watch: Watch) -> Router {
    let (owners, writer) = (Owners::new(&processor), Writer::new(&processor.settings().kafka));
    let openapi = ([(header::CONTENT_TYPE, "application/json")], include_str!("../../openapi.json"));
    Router::new()
        .route("/api/v1/sagas", get(listing::list).post(acting::start))
        .route("/api/v1/counts", get(listing::count))
        .route("/api/v1/sagas/{id}", get(reading::describe))
        .route("/api/v1/sagas/{id}/history", get(reading::history))
        .route("/api/v1/sagas/{id}/payloads", get(reading::payloads))
        .route("/api/v1/sagas/{id}/cancel", post(acting::cancel))
        .route("/api/v1/sagas/{id}/events", post(acting::event))
        .route("/api/v1/sagas/{id}/retry", post(acting::retry))
        .route("/api/v1/sagas/{id}/resolve", post(acting::resolve))
        .route("/api/v1/sagas/{id}/abandon", post(acting::abandon))
        .route("/api/v1/overview", get(application::overview))
        .route("/api/v1/definitions", get(application::definitions))
        .route("/api/v1/definitions/{version}/diagram.svg", get(application::diagram))
        .route("/api/v1/tasks", get(application::tasks))
        .route("/api/v1/openapi.json", get(openapi))
        .with_state(Arc::new(Api { processor, owners, writer, watch }))
}
