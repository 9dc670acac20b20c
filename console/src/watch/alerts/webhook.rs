//! Posting to the webhook. Its URL is a secret, so nothing here repeats it.

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Url, redirect};
use sagastream_transport::telemetry::with_causes;
use serde::Serialize;
use std::fmt;
use std::time::{Duration, SystemTime};

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// Where alerts go, and where their links lead.
#[derive(Clone)]
pub struct Webhook {
    url: Url,
    /// With no slash at its end.
    pub(super) console_url: String,
}

pub(super) struct Undelivered {
    pub why: String,
    pub retry_after: Option<Duration>,
}

impl Webhook {
    pub fn new(url: &str, console_url: &str) -> Result<Self, String> {
        let web = |url| Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let is_plain = |url: &Url| {
            url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        let console_url = web(console_url).filter(is_plain).ok_or(
            "--console-url must be a URL such as https://sagas.example.com, with no user, password, query or fragment",
        )?;
        Ok(Self {
            url: web(url).ok_or("--alert-webhook must be a URL that begins with https:// or http://")?,
            console_url: console_url.as_str().trim_end_matches('/').into(),
        })
    }

    /// Each post has a client of its own: they are rare, and a kept client holds all the system's certificates.
    pub(super) async fn post(&self, body: &impl Serialize) -> Result<(), Undelivered> {
        let send = async {
            let client = Client::builder().redirect(redirect::Policy::none()).timeout(PATIENCE).build()?;
            client.post(self.url.clone()).json(body).send().await
        };
        let unsent =
            |error: reqwest::Error| Undelivered { why: with_causes(&error.without_url()), retry_after: None };
        let answer = send.await.map_err(unsent)?;
        let status = answer.status();
        if status.is_success() {
            return Ok(());
        }
        let remedy =
            if status.is_redirection() { ", and redirects are not followed: give the final URL" } else { "" };
        let retry_after = answer.headers().get(RETRY_AFTER).and_then(|value| pause(value.to_str().ok()?));
        Err(Undelivered { why: format!("it answered {status}{remedy}"), retry_after })
    }
}

fn pause(retry_after: &str) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok();
    Some(retry_after.trim().parse().ok().map(Duration::from_secs).or_else(until_date)?.min(MAX_RETRY_AFTER))
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook").field("console_url", &self.console_url).finish_non_exhaustive()
    }
}
