//! The routes that start or change a saga. Each writes the record that any Kafka client could write. It first has
//! the saga's owner rehearse it, so that a mistake is an error for the caller and not a dead letter.

use super::failure::Failure;
use super::input::{Body, NoParameters, Parameters, too_large};
use super::{Api, Shared};
use crate::model::filter::duration;
use crate::questions::{Follow, Message, Rehearse, Told};
use crate::{
    AbandonRequest, Accepted, CancelRequest, EventRequest, ResolveRequest, RetryRequest, StartRequest,
};
use axum::Json;
use axum::extract::Path;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use sagastream_proto::{Envelope, TRACEPARENT_HEADER, Timestamp, kinds, topics};
use sagastream_topology::{MAX_PAYLOAD_BYTES, Status};
use sagastream_transport::telemetry::Span;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use uuid::Uuid;

const MAX_WAIT: Duration = Duration::from_mins(5);

/// Of a whole record. It leaves room for the record inside a question to another instance.
const MAX_MESSAGE_BYTES: usize = MAX_PAYLOAD_BYTES + 50_000;

/// How long an action waits to see its message applied.
const ACTION_PATIENCE: Duration = Duration::from_secs(10);

/// A start is written even if its task does not answer within this.
const START_CHECK_PATIENCE: Duration = Duration::from_secs(3);

/// A long wait is made of short ones, so that it follows its task to another instance.
const WAIT_SLICE: Duration = Duration::from_secs(5);
const PAUSE_WHILE_MOVING: Duration = Duration::from_millis(200);

type Answer = Result<Response, Failure>;

pub(super) async fn start(
    api: Shared,
    mut parameters: Parameters,
    headers: HeaderMap,
    Body(request): Body<StartRequest>,
) -> Answer {
    let wait = duration("wait", &parameters.take("wait")).map_err(Failure::bad_request)?;
    parameters.finish()?;
    if wait.is_some_and(|wait| wait > MAX_WAIT) {
        return Err(Failure::bad_request(format!("`wait` can be {}m at most", MAX_WAIT.as_secs() / 60)));
    }
    let span =
        Span::serving("POST /api/v1/sagas", headers.get(TRACEPARENT_HEADER).map(HeaderValue::as_bytes));
    let is_named = request.saga_id.is_some();
    let id = request.saga_id.unwrap_or_else(|| Uuid::now_v7().to_string());
    let saga = request.saga.or_else(|| api.only_saga()).map(Cow::Owned);
    let start =
        message(Envelope { saga, ..envelope(&id, kinds::START_SAGA, request.payload.as_deref()) }, false)?;

    let at_owner = if is_named {
        let rehearse = Rehearse(start.clone());
        timeout(START_CHECK_PATIENCE, api.owners.ask(&id, &rehearse)).await.ok().and_then(Result::ok)
    } else {
        None
    };
    let repeated =
        at_owner.unwrap_or_else(|| start.rehearse(&api.processor.machine(), None).map(|_| None))?;
    if repeated.is_none() {
        api.write(&start, span.context().map(|parent| parent.to_string())).await?;
    }
    span.end();
    let status = repeated.map(|told| told.saga.description.status);
    let Some(wait) = wait.filter(|wait| !wait.is_zero()) else { return Ok(accepted(id, status)) };
    match api.follow(start, wait).await? {
        Some(told) if told.is_at_rest() => Ok(Json(api.detail(told).await).into_response()),
        told => Ok(accepted(id, told.map(|told| told.saga.description.status).or(status))),
    }
}

pub(super) async fn cancel(
    api: Shared,
    Path(id): Path<String>,
    _: NoParameters,
    Body(request): Body<CancelRequest>,
) -> Answer {
    let cancel =
        Envelope { reason: request.reason.map(Cow::Owned), ..envelope(&id, kinds::CANCEL_SAGA, None) };
    Ok(match api.apply(message(cancel, false)?).await? {
        Some(told) if told.saga.description.reason.is_some() => Json(api.detail(told).await).into_response(),
        // If the saga has had it and has not turned back, the pivot is in flight, and may yet be applied.
        told => accepted(id, told.map(|told| told.saga.description.status)),
    })
}

pub(super) async fn event(
    api: Shared,
    Path(id): Path<String>,
    _: NoParameters,
    Body(request): Body<EventRequest>,
) -> Answer {
    if [kinds::START_SAGA, kinds::CANCEL_SAGA].contains(&&*request.kind) {
        let cause = format!("{} is not an event: it has a route of its own", request.kind);
        return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, cause));
    }
    let mut event = envelope(&id, &request.kind, request.payload.as_deref());
    event.reason = request.reason.map(Cow::Owned);
    event.message_id = request.message_id.map_or(event.message_id, Cow::Owned);
    api.act(message(event, false)?).await
}

pub(super) async fn retry(
    api: Shared,
    Path(id): Path<String>,
    _: NoParameters,
    Body(request): Body<RetryRequest>,
) -> Answer {
    let retry = Envelope { step: request.step.map(Cow::Owned), ..envelope(&id, kinds::RETRY_SAGA, None) };
    api.operate(retry, request.author, request.reason).await
}

pub(super) async fn resolve(
    api: Shared,
    Path(id): Path<String>,
    _: NoParameters,
    Body(request): Body<ResolveRequest>,
) -> Answer {
    let resolve = Envelope {
        step: Some(request.step.into()),
        applied: Some(request.applied),
        ..envelope(&id, kinds::RESOLVE_STEP, request.payload.as_deref())
    };
    api.operate(resolve, request.author, request.reason).await
}

pub(super) async fn abandon(
    api: Shared,
    Path(id): Path<String>,
    _: NoParameters,
    Body(request): Body<AbandonRequest>,
) -> Answer {
    api.operate(envelope(&id, kinds::ABANDON_SAGA, None), request.author, request.reason).await
}

impl Api {
    fn only_saga(&self) -> Option<String> {
        let sagas = self.processor.machine();
        let mut names = sagas.machine().definitions().map(|definition| definition.name().to_owned());
        names.next().filter(|_| names.next().is_none())
    }

    async fn operate(&self, operation: Envelope<'_>, author: String, reason: String) -> Answer {
        let signed = Envelope { author: Some(author.into()), reason: Some(reason.into()), ..operation };
        self.act(message(signed, true)?).await
    }

    async fn act(&self, message: Message) -> Answer {
        let id = message.saga_id.clone();
        Ok(match self.apply(message).await? {
            Some(told) => Json(self.detail(told).await).into_response(),
            None => accepted(id, None),
        })
    }

    /// The saga once it has had the message. `None` if that was not seen.
    async fn apply(&self, message: Message) -> Result<Option<Told>, Failure> {
        let rehearsed = self.owners.ask(&message.saga_id, &Rehearse(message.clone())).await;
        let repeated =
            rehearsed.map_err(|cause| Failure::unavailable(format!("nothing was done: {cause}")))??;
        if repeated.is_some() {
            return Ok(repeated);
        }
        self.write(&message, None).await?;
        self.follow(message, ACTION_PATIENCE).await
    }

    async fn write(&self, message: &Message, traceparent: Option<String>) -> Result<(), Failure> {
        let topic = if message.is_operation { topics::operations } else { topics::requests };
        let (topic, id) = (topic(&self.processor.settings().app), &message.saga_id);
        self.writer.write(&topic, id, message.record.get(), traceparent).await.map_err(|cause| {
            let remedy = if message.is_start {
                format!("repeat the start with the sagaId {id:?}, which is harmless")
            } else {
                "look at the saga".into()
            };
            Failure::unavailable(format!(
                "Kafka has not confirmed the message to {topic} ({cause}). It may yet take effect: {remedy}"
            ))
        })
    }

    /// The saga once the message is applied, and after a start once it is at rest or the time is up. `None` if
    /// the message was not seen applied.
    async fn follow(&self, message: Message, patience: Duration) -> Result<Option<Told>, Failure> {
        let (deadline, id, mut latest) = (Instant::now() + patience, message.saga_id.clone(), None);
        let mut follow = Follow { message, patience };
        while Instant::now() < deadline {
            follow.patience = WAIT_SLICE.min(deadline - Instant::now());
            let Ok(answer) = timeout_at(deadline + WAIT_SLICE, self.owners.ask(&id, &follow)).await else {
                break;
            };
            match answer {
                Ok(seen) => latest = seen?.or(latest),
                Err(_) => sleep(PAUSE_WHILE_MOVING).await,
            }
            if latest.as_ref().is_some_and(|told| !follow.message.is_start || told.is_at_rest()) {
                break;
            }
        }
        Ok(latest)
    }
}

fn envelope<'a>(id: &'a str, kind: &'a str, payload: Option<&'a RawValue>) -> Envelope<'a> {
    Envelope {
        message_id: Uuid::now_v7().to_string().into(),
        kind: kind.into(),
        saga_id: id.into(),
        occurred_at: Some(Timestamp::now()),
        payload: payload.map_or("", RawValue::get).as_bytes().into(),
        ..Envelope::default()
    }
}

fn message(envelope: Envelope<'_>, is_operation: bool) -> Result<Message, Failure> {
    let unfit = |cause: &dyn ToString| Failure::new(StatusCode::UNPROCESSABLE_ENTITY, cause.to_string());
    envelope.check_ids().map_err(|cause| unfit(&cause))?;
    let record = envelope.encode();
    if record.len() > MAX_MESSAGE_BYTES {
        return Err(too_large());
    }
    Ok(Message {
        saga_id: envelope.saga_id.into_owned(),
        is_start: envelope.kind == kinds::START_SAGA,
        is_operation,
        record: serde_json::from_slice(&record).map_err(|cause| unfit(&cause))?,
    })
}

fn accepted(saga_id: String, status: Option<Status>) -> Response {
    let status = status.map_or("accepted", Status::name).into();
    (StatusCode::ACCEPTED, Json(Accepted { saga_id, status })).into_response()
}
