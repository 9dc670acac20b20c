//! What the shop's HTTP servers share: serving, calling each other, reading requests and reporting errors.

use anyhow::Context;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use reqwest::{Client, Url};
use sagastream_kit::{CancellationToken, Metrics};
use sagastream_transport::telemetry::METRICS_CONTENT_TYPE;
use serde::de::DeserializeOwned;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

const MAX_TEXT_BYTES: usize = 200;

/// After this a call's outcome is unknown.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the requests under way have to finish after a stop.
const STOP_GRACE: Duration = Duration::from_secs(2);

pub(crate) async fn serve(routes: Router, listen: SocketAddr, stop: CancellationToken) -> anyhow::Result<()> {
    let listener = sagastream_transport::listen_on(listen);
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
        .fallback(async || Problem::not_found("there is no such route"))
        .layer(middleware::from_fn(refuse_writes_from_other_sites));
    let server = axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
    tokio::select! {
        result = server => Ok(result?),
        () = async { stop.cancelled().await; tokio::time::sleep(STOP_GRACE).await } => Ok(()),
    }
}

/// Browsers post from any site without asking, and say so in a header.
async fn refuse_writes_from_other_sites(request: Request, next: Next) -> Answer<Response> {
    let headers = request.headers();
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_from_another_site = match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        // Over plain HTTP that header goes only to localhost and loopback addresses.
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text("host"),
        (None, None) => false,
    };
    if !request.method().is_safe() && is_from_another_site {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a page of another site may not send this request"));
    }
    Ok(next.run(request).await)
}

/// What it sends, such as a card's token, goes to the address that it is given and nowhere else.
pub(crate) fn client() -> reqwest::Result<Client> {
    Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(CALL_TIMEOUT).build()
}

/// Reads a flag that names another process.
pub(crate) fn base_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http");
    url.ok_or("expected a URL such as http://127.0.0.1:8084")
}

/// A [`base_url`] with these segments, each escaped, after its path.
pub(crate) fn under(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(segments);
    url
}

pub(crate) fn metrics(metrics: Metrics) -> Router {
    let render =
        move || std::future::ready(([(header::CONTENT_TYPE, METRICS_CONTENT_TYPE)], metrics.render()));
    Router::new().route("/metrics", get(render))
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
    pub(crate) message: String,
}

pub(crate) type Answer<T> = Result<T, Problem>;

impl Problem {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub(crate) fn no_order(id: impl std::fmt::Display) -> Self {
        Self::not_found(format!("there is no order {id}"))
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
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|refusal| Problem::new(refusal.status(), refusal.body_text()))?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(json)
            .map(Self)
            .map_err(|error| Problem::bad_request(format!("invalid body: {error}")))
    }
}

/// The one parameter in a route's path, such as a SKU.
pub(crate) struct Name(pub(crate) String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let path = Path::<String>::from_request_parts(parts, state).await;
        let Path(name) = path.map_err(|refusal| Problem::new(refusal.status(), refusal.body_text()))?;
        check_name(&format!("{:.40}", name.escape_debug().to_string()), &name).map(|()| Self(name))
    }
}

/// The one parameter in a route's path, where that is an order's id.
pub(crate) struct OrderId(pub(crate) i64);

impl<S: Send + Sync> FromRequestParts<S> for OrderId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let Name(id) = Name::from_request_parts(parts, state).await?;
        id.parse().map(Self).map_err(|_| Problem::no_order(id))
    }
}

/// A query string.
pub(crate) struct Params<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let query =
            Query::try_from_uri(&parts.uri).map_err(|refusal| Problem::bad_request(refusal.body_text()));
        query.map(|Query(params)| Self(params))
    }
}

pub(crate) fn check_country(code: &str) -> Answer<()> {
    let is_code = code.len() == 2 && code.bytes().all(|letter| letter.is_ascii_uppercase());
    if is_code { Ok(()) } else { Err(Problem::bad_request("a country is two capital letters, such as VN")) }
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
