//! The routes that read one saga, wherever its task runs.

use super::failure::Failure;
use super::input::NoParameters;
use super::{Api, Shared};
use crate::questions::{Describe, Reveal, Told};
use crate::{Payloads, SagaDetail, SagaHistory};
use axum::Json;
use axum::extract::Path;

pub(super) async fn describe(
    api: Shared,
    Path(id): Path<String>,
    _: NoParameters,
) -> Result<Json<SagaDetail>, Failure> {
    Ok(Json(api.detail(api.told(&id).await?).await))
}

pub(super) async fn history(
    api: Shared,
    Path(id): Path<String>,
    _: NoParameters,
) -> Result<Json<SagaHistory>, Failure> {
    let saga = api.told(&id).await?.saga.description;
    Ok(Json(SagaHistory { saga_id: id, history: saga.history, history_dropped: saga.history_dropped }))
}

pub(super) async fn payloads(
    api: Shared,
    Path(id): Path<String>,
    _: NoParameters,
) -> Result<Json<Payloads>, Failure> {
    let payloads = api.owners.ask(&id, &Reveal { id: id.clone() }).await.map_err(Failure::unavailable)?;
    payloads.map(Json).ok_or_else(Failure::no_such_saga)
}

impl Api {
    pub(super) async fn told(&self, id: &str) -> Result<Told, Failure> {
        let told = self.owners.ask(id, &Describe { id: id.into() }).await.map_err(Failure::unavailable)?;
        told.ok_or_else(Failure::no_such_saga)
    }

    /// Adds what this instance knows of the participants that the saga waits for.
    pub(super) async fn detail(&self, Told { mut saga, advice }: Told) -> SagaDetail {
        let awaited = saga.description.waiting_for.iter().map(|awaited| &awaited.participant);
        let mut names: Vec<_> = awaited
            .chain(saga.description.queued.iter().map(|queued| &queued.participant))
            .cloned()
            .collect();
        names.sort();
        names.dedup();
        saga.participants = self.watch.health(&names).await;
        saga.explanation.extend(saga.participants.iter().map(|health| health.note.clone()).chain(advice));
        saga
    }
}
