//! The orders service's HTTP routes.

use super::basket::Basket;
use super::placing::{Accepted, Request};
use super::reading::{self, Order, Page, Paging};
use super::watching::{self, Looks};
use super::{Desk, prices};
use crate::group_commit::Queue;
use crate::http::{Answer, Body, OrderId, Params, Problem};
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::IntoResponse;
use axum::response::sse::{KeepAlive, Sse};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use sagastream_kit::TRACEPARENT_HEADER;
use sagastream_kit::telemetry::Span;
use sagastream_proto::shop::Password;
use std::sync::Arc;

type AtDesk = State<Arc<Desk>>;

pub(super) fn routes(desk: Arc<Desk>, placing: Queue<Request, Accepted>, looks: Looks) -> Router {
    Router::new()
        .route("/orders", post(place).with_state(placing).get(list))
        .route("/orders/{id}", get(describe))
        .route("/orders/{id}/events", get(watch).with_state((Arc::clone(&desk), looks)))
        .route("/orders/{id}/cancel", post(cancel))
        .route("/orders/{id}/password", post(enter_password))
        .route("/prices", put(set_prices))
        .with_state(desk)
}

async fn place(
    State(queue): State<Queue<Request, Accepted>>,
    headers: HeaderMap,
    Body(basket): Body<Basket>,
) -> Answer<impl IntoResponse> {
    let key =
        headers.get("idempotency-key").map(|key| String::from_utf8(key.as_bytes().to_vec())).transpose();
    let key = key.map_err(|_| Problem::bad_request("`Idempotency-Key` must be UTF-8"))?;
    let mut span = Span::serving("POST /orders", headers.get(TRACEPARENT_HEADER).map(HeaderValue::as_bytes));
    let request = Request::new(key, basket, span.context())?;
    let placed = queue.submit(request).await;
    match &placed {
        Ok(accepted) => span.set("saga.id", &accepted.saga_id),
        Err(problem) => span.fail(&problem.message),
    }
    span.end();
    let accepted = placed?;
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/orders/{}", accepted.order_id))], Json(accepted)))
}

async fn list(State(desk): AtDesk, Params(paging): Params<Paging>) -> Answer<Json<Page>> {
    reading::page(&desk.database, paging).await.map(Json)
}

async fn describe(State(desk): AtDesk, OrderId(id): OrderId) -> Answer<Json<Order>> {
    reading::one(&desk.database, id).await.map(Json)
}

async fn watch(
    State((desk, looks)): State<(Arc<Desk>, Looks)>,
    OrderId(id): OrderId,
) -> Answer<impl IntoResponse> {
    let order = reading::one(&desk.database, id).await?;
    Ok(Sse::new(watching::events(looks, order)).keep_alive(KeepAlive::default()))
}

async fn cancel(State(desk): AtDesk, OrderId(id): OrderId) -> Answer<impl IntoResponse> {
    Ok((StatusCode::ACCEPTED, Json(desk.cancel(id).await?)))
}

async fn enter_password(
    State(desk): AtDesk,
    OrderId(id): OrderId,
    Body(Password { password }): Body<Password>,
) -> Answer<impl IntoResponse> {
    Ok((StatusCode::ACCEPTED, Json(desk.enter_password(id, &password).await?)))
}

async fn set_prices(State(desk): AtDesk, Body(list): Body<Vec<prices::Price>>) -> Answer<StatusCode> {
    prices::set(&desk.database, &list).await.map(|()| StatusCode::NO_CONTENT)
}
