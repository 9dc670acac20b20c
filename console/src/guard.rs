//! What every request passes through. An instance on loopback is within reach of any page in its user's browser,
//! and no such page may read or act.

use crate::api::failure::Failure;
use crate::api::input::too_large;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use reqwest::Url;
use sagastream_transport::MAX_RECORD_BYTES;
use std::sync::Arc;

pub(crate) const MAX_BODY_BYTES: usize = MAX_RECORD_BYTES;

const JSON: &str = "application/json";

/// Unless the answer has its own.
const HEADERS: [(HeaderName, &str); 4] = [
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// Who may use the HTTP API.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    /// The names that the instance goes by, beside `localhost`.
    hosts: Vec<String>,
    /// Where its own pages come from, if a proxy changes the `Host`.
    origins: Vec<String>,
}

impl Admission {
    /// Admits requests for this URL's host, and from its pages. The error never quotes the URL.
    pub fn admit_url(&mut self, url: &str) -> Result<(), String> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("it must be a URL such as https://sagas.example.com")?;
        self.hosts.extend(name_in(&url));
        self.origins.push(url.origin().ascii_serialization());
        Ok(())
    }

    /// Admits requests for this host, on any port.
    pub fn admit_host(&mut self, host: &str) -> Result<(), String> {
        let url = as_url(host.trim()).filter(|url| url.path() == "/" && !host.contains('*'));
        self.hosts.extend(name_in(&url.ok_or("it must be one host's name, such as sagas.internal")?));
        Ok(())
    }

    fn check(&self, request: &Request) -> Result<(), Failure> {
        let headers = request.headers();
        // A foreign page can point its own name at this machine, but cannot choose another `Host`. No browser
        // leaves it out.
        let host = text(headers, header::HOST).map(as_url);
        if host.as_ref().is_some_and(|host| !host.as_ref().is_some_and(|host| self.goes_by(host))) {
            let cause = "this instance does not go by the name in the request's Host: \
                         use its address, or start it with --allow-host NAME";
            return Err(Failure::new(StatusCode::FORBIDDEN, cause));
        } else if request.method().is_safe() {
            return Ok(());
        }
        let is_own = |origin: &str| {
            let authority = origin.split_once("://").map(|(_, authority)| authority);
            (authority.is_some() && authority == text(headers, header::HOST))
                || self.origins.iter().any(|own| own == origin)
        };
        if text(headers, header::ORIGIN).is_some_and(|origin| !is_own(origin)) {
            let cause = "a page from another origin may not act here: if this is the console behind a proxy, \
                         start the instance with --console-url";
            return Err(Failure::new(StatusCode::FORBIDDEN, cause));
        }
        // A foreign page cannot send this type without asking first, and is never told yes.
        if !is_json(headers) {
            let cause = "a POST needs the header `content-type: application/json`";
            return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
        }
        let length = text(headers, header::CONTENT_LENGTH).and_then(|length| length.parse::<usize>().ok());
        if length.is_some_and(|length| length > MAX_BODY_BYTES) { Err(too_large()) } else { Ok(()) }
    }

    fn goes_by(&self, host: &Url) -> bool {
        name_in(host).is_none_or(|name| name == "localhost" || self.hosts.contains(&name))
    }
}

pub(crate) async fn guard(State(admission): State<Arc<Admission>>, request: Request, next: Next) -> Response {
    // A probe goes by whatever name its platform gives it, and learns nothing.
    let checked = if request.uri().path() == "/ready" { Ok(()) } else { admission.check(&request) };
    let mut answer = match checked {
        Ok(()) => in_json(next.run(request).await).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        answer.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    answer
}

/// Gives the router's own errors the form of all others.
async fn in_json(answer: Response) -> Response {
    let status = answer.status();
    if status.as_u16() < 400 || is_json(answer.headers()) {
        return answer;
    }
    let body = axum::body::to_bytes(answer.into_body(), MAX_BODY_BYTES).await.unwrap_or_default();
    let cause = match status {
        StatusCode::NOT_FOUND => "there is no such route: /api/v1/openapi.json lists them".into(),
        StatusCode::METHOD_NOT_ALLOWED => {
            "this route takes another method: /api/v1/openapi.json says which".into()
        }
        _ => String::from_utf8_lossy(&body),
    };
    Failure::new(status, cause).into_response()
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type = text(headers, header::CONTENT_TYPE).and_then(|value| value.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(JSON))
}

/// A value that is not text is given as empty, which nothing admits.
fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn as_url(host: &str) -> Option<Url> {
    Url::parse(&format!("http://{host}")).ok()
}

/// `None` for an IP address.
fn name_in(url: &Url) -> Option<String> {
    url.domain().map(|name| name.trim_end_matches('.').to_owned())
}
