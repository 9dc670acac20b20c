//! The routes under `/api/v1/dead-letters`.

use super::Letters;
use super::desk::Fault;
use super::index::{Place, Search};
use crate::api::failure::Failure;
use crate::api::input::Body;
use crate::watch::model::{Handling, Letter, LetterId, LetterPage, LetterStatus};
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use sagastream_proto::Timestamp;
use std::sync::Arc;

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;

const MAX_AUTHOR_BYTES: usize = 100;
const MAX_REASON_BYTES: usize = 500;

type Shared = State<Arc<Letters>>;

pub(in crate::watch) fn router(letters: Arc<Letters>) -> Router {
    let handling = |status| post(move |letters, id, body| handle(letters, id, status, body));
    Router::new()
        .route("/api/v1/dead-letters", get(list))
        .route("/api/v1/dead-letters/{id}", get(show))
        .route("/api/v1/dead-letters/{id}/original", get(original))
        .route("/api/v1/dead-letters/{id}/replay", handling(LetterStatus::Replayed))
        .route("/api/v1/dead-letters/{id}/discard", handling(LetterStatus::Discarded))
        .with_state(letters)
}

async fn list(
    State(letters): Shared,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Json<LetterPage>, Fault> {
    let search = search(query).map_err(Fault::Malformed)?;
    letters.at_desk(|desk| desk.list(search)).await.map(Json)
}

async fn show(State(letters): Shared, Path(id): Path<String>) -> Result<Json<Letter>, Fault> {
    let id = id.parse().map_err(Fault::Malformed)?;
    letters.at_desk(|desk| desk.show(id)).await.map(Json)
}

async fn original(State(letters): Shared, Path(id): Path<String>) -> Result<impl IntoResponse, Fault> {
    let id: LetterId = id.parse().map_err(Fault::Malformed)?;
    let disposition = format!("attachment; filename=\"dead-letter-{}-{}.bin\"", id.partition, id.offset);
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_DISPOSITION, disposition),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ];
    Ok((headers, letters.at_desk(move |desk| desk.original(&id)).await?))
}

async fn handle(
    State(letters): Shared,
    Path(id): Path<String>,
    status: LetterStatus,
    Body(Handling { author, reason }): Body<Handling>,
) -> Result<Json<Letter>, Fault> {
    let id = id.parse().map_err(Fault::Malformed)?;
    let by = Handling {
        author: stated("author", &author, MAX_AUTHOR_BYTES)?,
        reason: stated("reason", &reason, MAX_REASON_BYTES)?,
    };
    let letter = letters.at_desk(move |desk| desk.handle(id, status, by)).await?;
    letters.open.forget();
    Ok(Json(letter))
}

fn stated(field: &str, text: &str, max_bytes: usize) -> Result<String, Fault> {
    match text.trim() {
        "" => Err(Fault::Unsigned(format!("`{field}` is empty: say who does this, and why"))),
        text if text.len() > max_bytes => {
            Err(Fault::Unsigned(format!("`{field}` has {} bytes; the limit is {max_bytes}", text.len())))
        }
        text => Ok(text.into()),
    }
}

fn search(query: Vec<(String, String)>) -> Result<Search, String> {
    let mut search = Search {
        owner: None,
        saga_id: None,
        status: Some(LetterStatus::Open),
        before: None,
        limit: DEFAULT_LIMIT,
    };
    for (name, value) in query {
        match (&*name, value.trim()) {
            ("owner" | "sagaId" | "status" | "limit" | "cursor", "") => {}
            ("owner", owner) => search.owner = Some(owner.into()),
            ("sagaId", _) => search.saga_id = Some(value),
            ("status", word) if word.eq_ignore_ascii_case("all") => search.status = None,
            ("status", word) => {
                let known =
                    LetterStatus::ALL.into_iter().find(|status| word.eq_ignore_ascii_case(status.name()));
                search.status = Some(known.ok_or("`status` must be open, replayed, discarded or all")?);
            }
            ("limit", number) => {
                let limit = number.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
                search.limit = limit.ok_or(format!("`limit` must be a number from 1 to {MAX_LIMIT}"))?;
            }
            ("cursor", cursor) => {
                search.before = Some(place(cursor).ok_or("`cursor` must be an answer's `nextCursor`")?)
            }
            _ => {
                return Err(format!("{name:?} is not a parameter: use owner, sagaId, status, limit, cursor"));
            }
        }
    }
    Ok(search)
}

fn place(cursor: &str) -> Option<Place> {
    let (millis, id) = cursor.split_once(':')?;
    Some((Timestamp::from_millis(millis.parse().ok()?), id.parse().ok()?))
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::Unsigned(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Unknown => StatusCode::NOT_FOUND,
            Self::Refused(_) => StatusCode::CONFLICT,
            Self::Behind | Self::Kafka(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Failure::new(status, self).into_response()
    }
}
