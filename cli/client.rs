//! The client of an instance's HTTP API. Every request of every verb leaves through [`Client::send`].

use crate::exit::{Exit, Failure};
use crate::view::plain;
use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::http::{Method, Request, Response, StatusCode, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use sagastream_console::{Accepted, Courier, ErrorBody, SagaDetail, Undelivered};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

pub(crate) const DEFAULT_ADDRESS: &str = "127.0.0.1:7400";
/// Well over the longest that a request asks the instance to wait.
const ANSWER_PATIENCE: Duration = Duration::from_secs(30);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// The flags of every verb that asks an instance.
#[derive(clap::Args)]
#[command(next_help_heading = "Instance and output")]
pub(crate) struct Connection {
    /// Any one instance of the application [default: http://127.0.0.1:7400]
    #[arg(long, env = "SAGASTREAM_URL", hide_env_values = true)]
    url: Option<String>,
    /// Print JSON, for a program
    #[arg(long)]
    pub json: bool,
}

pub(crate) struct Client {
    base: String,
    courier: Courier,
}

/// A successful answer.
pub(crate) struct Answer<T> {
    pub value: T,
    /// As the instance wrote it.
    pub json: String,
    /// Kafka has the request, but its effect was not seen.
    pub is_pending: bool,
    /// The instance's clock, cut to whole seconds.
    pub date: Option<SystemTime>,
}

impl Connection {
    pub(crate) fn open(&self) -> Result<Client> {
        // Parsed here because clap's error would repeat the URL, with any password.
        Client::new(self.url.as_deref().map_or(DEFAULT_ADDRESS, str::trim))
    }
}

impl Answer<Accepted> {
    /// The saga as the request has left it, unless that was not seen.
    pub(crate) fn saga(&self) -> Result<Option<SagaDetail>> {
        let read = (!self.is_pending).then(|| serde_json::from_str(&self.json)).transpose();
        read.context("cannot read the instance's answer")
    }
}

impl Client {
    pub(crate) fn new(url: &str) -> Result<Self> {
        let url = parse_url(url)
            .map_err(|why| Exit::Usage.because(format!("--url or SAGASTREAM_URL is not usable: {why}")))?;
        let courier = if url.scheme() == "https" {
            let builder = reqwest::Client::builder();
            Courier::https(if is_loopback(&url) { builder.no_proxy() } else { builder })?
        } else {
            Courier::http()
        };
        Ok(Self { base: url.as_str().trim_end_matches('/').into(), courier })
    }

    pub(crate) fn url(&self) -> &str {
        &self.base
    }

    /// `route` is what follows `/api/v1`.
    pub(crate) async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<Answer<T>> {
        self.read(&self.send(Method::GET, &format!("/api/v1{route}"), Vec::new()).await?)
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Answer<T>> {
        self.read(&self.send(Method::POST, &format!("/api/v1{route}"), serde_json::to_vec(body)?).await?)
    }

    /// The body of a successful GET of `path`, which begins at the instance's root.
    pub(crate) async fn bytes(&self, path: &str) -> Result<Bytes> {
        Ok(self.send(Method::GET, path, Vec::new()).await?.into_body())
    }

    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Response<Bytes>> {
        let mut request = Request::builder().method(&method).uri(format!("{}{path}", self.base));
        if method == Method::POST {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }
        let exchange = tokio::time::timeout(ANSWER_PATIENCE, self.courier.exchange(request.body(body)?));
        let answer = exchange.await.map_err(anyhow::Error::from).and_then(|answer| Ok(answer?));
        let response = answer.map_err(|error| self.unreachable(&method, &error))?;
        if response.status().is_success() { Ok(response) } else { Err(self.rejected(&response)) }
    }

    fn unreachable(&self, method: &Method, error: &anyhow::Error) -> Failure {
        let never_left = matches!(error.downcast_ref(), Some(Undelivered::NoConnection(_)));
        let advice = match *method {
            Method::POST if !never_left => "The request may have been carried out: look before repeating it",
            _ => "Start one with `sagastream run`, or name another with --url or SAGASTREAM_URL",
        };
        let cause = plain(&error.root_cause().to_string());
        Exit::Unreachable.because(format!("no instance answers at {}: {cause}. {advice}", self.base))
    }

    fn rejected(&self, response: &Response<Bytes>) -> anyhow::Error {
        let status = response.status();
        let Ok(ErrorBody { error }) = serde_json::from_slice(response.body()) else {
            return self.stranger(&format!("it says {status}")).into();
        };
        let exit = match status {
            StatusCode::BAD_REQUEST => Exit::Usage,
            StatusCode::NOT_FOUND => Exit::NotFound,
            StatusCode::SERVICE_UNAVAILABLE => Exit::Unreachable,
            _ if status.is_client_error() => Exit::Refused,
            _ => return anyhow::anyhow!("the instance failed: {}", plain(&error)),
        };
        exit.because(plain(&error)).into()
    }

    fn stranger(&self, sign: &str) -> Failure {
        let base = &self.base;
        Exit::Unreachable.because(format!(
            "what answers at {base} is not an instance of this version: {sign}. Check --url or SAGASTREAM_URL"
        ))
    }

    fn read<T: DeserializeOwned>(&self, response: &Response<Bytes>) -> Result<Answer<T>> {
        let json = String::from_utf8_lossy(response.body()).into_owned();
        let value = serde_json::from_str(&json).map_err(|error| self.stranger(&plain(&error.to_string())))?;
        let date = response.headers().get(header::DATE);
        let date = date.and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        Ok(Answer { value, json, is_pending: response.status() == StatusCode::ACCEPTED, date })
    }
}

/// Text as one segment of a path, or one value of a query.
pub(crate) fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub(crate) fn saga_route(id: &str) -> String {
    format!("/sagas/{}", escape(id))
}

/// A route with those of its parameters that have a value.
pub(crate) fn with_query<'a>(
    route: &str,
    parameters: impl IntoIterator<Item = (&'a str, Option<String>)>,
) -> String {
    let pairs =
        parameters.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", escape(&value?))));
    let query = pairs.collect::<Vec<_>>().join("&");
    if query.is_empty() { route.into() } else { format!("{route}?{query}") }
}

fn parse_url(text: &str) -> Result<Url, String> {
    let whole = if text.contains("://") { text.into() } else { format!("http://{text}") };
    let url = Url::parse(&whole).map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        Err("it must begin with http:// or https://".into())
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("it must not hold a user or a password".into())
    } else if url.query().is_some() || url.fragment().is_some() {
        Err("it must not hold ? or #".into())
    } else {
        Ok(url)
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
