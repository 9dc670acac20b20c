//! What the shop's HTTP servers share: serving, reading bodies and reporting errors.

use anyhow::Context;
use axum::body::Bytes;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, Request};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use sagastream_kit::CancellationToken;
use serde::de::DeserializeOwned;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

const MAX_TEXT_BYTES: usize = 200;

/// How long the requests under way have to finish after a stop.
const STOP_GRACE: Duration = Duration::from_secs(2);

pub(crate) async fn serve(routes: Router, listen: SocketAddr, stop: CancellationToken) -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind(listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {listen}: check --listen"))?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let wrong_method = async |method: Method| {
        Problem::new(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("this route doesn't take {method}: see the header `Allow`"),
        )
    };
    let routes = routes
        .method_not_allowed_fallback(wrong_method)
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "there is no such route"));
    let server = axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
    tokio::select! {
        result = server => Ok(result?),
        () = async { stop.cancelled().await; tokio::time::sleep(STOP_GRACE).await } => Ok(()),
    }
}

pub(crate) fn ready(is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static) -> Router {
    let answer = move || match is_ready() {
        true => Ok("ready\n"),
        false => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "waiting for Kafka")),
    };
    Router::new().route("/ready", get(move || std::future::ready(answer())))
}

/// An error, as the client is told of it.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    status: StatusCode,
    message: String,
}

pub(crate) type Answer<T> = Result<T, Problem>;

impl Problem {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

impl From<sagastream_kit::Error> for Problem {
    fn from(error: sagastream_kit::Error) -> Self {
        tracing::warn!(%error, "a request failed");
        match error {
            sagastream_kit::Error::Unavailable(_) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "the database is away: send the request again")
            }
            _ => {
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed: the service's log says why")
            }
        }
    }
}

impl From<PathRejection> for Problem {
    fn from(refusal: PathRejection) -> Self {
        Self::new(refusal.status(), refusal.body_text())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(serde_json::json!({ "error": self.message }))).into_response()
    }
}

/// A JSON body, whatever its `Content-Type` says: `curl -d` calls it a form.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Answer<Self> {
        // Browsers post such a body from any site without asking, and say so in this header.
        if request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none")
        {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "a page of another site may not send this request",
            ));
        }
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|refusal| Problem::new(refusal.status(), refusal.body_text()))?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(json)
            .map(Self)
            .map_err(|error| Problem::bad_request(format!("invalid body: {error}")))
    }
}

/// Whether `text` can be a SKU, a token or a key.
pub(crate) fn is_name(text: &str) -> bool {
    (1..=MAX_TEXT_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

pub(crate) fn check_name(field: &str, text: &str) -> Answer<()> {
    let why = || format!("`{field}` must have 1 to {MAX_TEXT_BYTES} bytes and no control character");
    if is_name(text) { Ok(()) } else { Err(Problem::bad_request(why())) }
}

/// For a list that sets something for each SKU.
pub(crate) fn check_skus(skus: &[&str]) -> Answer<()> {
    let mut seen = HashSet::new();
    skus.iter().try_for_each(|sku| {
        check_name("sku", sku)?;
        if seen.insert(sku) {
            Ok(())
        } else {
            Err(Problem::bad_request(format!("{sku} is in the list twice")))
        }
    })
}
