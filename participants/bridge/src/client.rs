//! Sending a request: its key, the limits on its response, and `Retry-After`.

use crate::file::Purpose;
use crate::secrets::Secrets;
use parking_lot::Mutex;
use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use sagastream_kit::{Error, Message, Result};
use sagastream_transport::telemetry::with_causes;
use sha2::{Digest, Sha256};
use std::time::{Duration, Instant, SystemTime};
use uuid::Uuid;

const MAX_RESPONSE_BYTES: usize = 1_000_000;
const LONGEST_WAIT: Duration = Duration::from_hours(1);

/// The `Idempotency-Key` of a request. A UUID suits every API's rules for length and characters.
pub(crate) fn key(command: &Message, purpose: Purpose) -> String {
    if purpose == Purpose::LookUp {
        // Under a fixed key, an API could repeat its first answer for ever.
        return Uuid::new_v4().to_string();
    }
    let hash = Sha256::digest(format!("{}:{}", purpose.name(), command.step_key()));
    let bytes = *hash.first_chunk().expect("a hash has 32 bytes");
    uuid::Builder::from_custom_bytes(bytes).into_uuid().to_string()
}

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) retry_after: Option<Duration>,
    /// None if it is over the limit.
    body: Option<Vec<u8>>,
}

impl Response {
    pub(crate) fn body(&self) -> Result<&[u8]> {
        let too_long = || Error::failed(format!("the response is over {MAX_RESPONSE_BYTES} bytes"));
        self.body.as_deref().ok_or_else(too_long)
    }
}

/// Why there is no response.
pub(crate) struct Silence {
    pub(crate) error: Error,
    pub(crate) maybe_delivered: bool,
    pub(crate) wait: Option<Duration>,
}

/// One step's way to its API.
pub(crate) struct Client {
    http: reqwest::Client,
    quiet_until: Mutex<Instant>,
}

impl Client {
    pub(crate) fn new(timeout: Duration) -> reqwest::Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent("sagastream-bridge")
            .redirect(reqwest::redirect::Policy::none())
            .timeout(timeout)
            // So that a connection which is never made is known not to have delivered anything.
            .connect_timeout(timeout / 2);
        Ok(Self { http: http.build()?, quiet_until: Mutex::new(Instant::now()) })
    }

    pub(crate) async fn send(
        &self,
        request: reqwest::Request,
        key: &str,
        secrets: &Secrets,
    ) -> std::result::Result<Response, Silence> {
        let wait = self.quiet_until.lock().saturating_duration_since(Instant::now());
        if !wait.is_zero() {
            let error = Error::unavailable("the API has asked for a pause");
            return Err(Silence { error, maybe_delivered: false, wait: Some(wait) });
        }
        self.exchange(request, key).await.map_err(|error| Silence {
            maybe_delivered: !error.is_connect(),
            wait: None,
            error: Error::unavailable(secrets.hide(&with_causes(&error.without_url()))),
        })
    }

    async fn exchange(&self, mut request: reqwest::Request, key: &str) -> reqwest::Result<Response> {
        let (headers, body) = (std::mem::take(request.headers_mut()), request.body_mut().take());
        // A builder turns a URL's user and password into basic authentication.
        let mut builder = self.http.request(request.method().clone(), request.url().clone());
        if let Some(body) = body {
            builder = builder.body(body);
        }
        let mut response = builder.headers(headers).header("Idempotency-Key", key).send().await?;
        let (status, retry_after) = (response.status().as_u16(), retry_after(response.headers()));
        // These two are about the API, and not about one key.
        if let (429 | 503, Some(wait)) = (status, retry_after) {
            let mut quiet_until = self.quiet_until.lock();
            *quiet_until = (Instant::now() + wait).max(*quiet_until);
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
                return Ok(Response { status, retry_after, body: None });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response { status, retry_after, body: Some(body) })
    }
}

/// Seconds, or a date. A date is measured against the API's own clock, if the response gives that.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let wait = match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => date(RETRY_AFTER)?.duration_since(date(DATE).unwrap_or_else(SystemTime::now)).ok()?,
    };
    Some(wait.min(LONGEST_WAIT))
}
