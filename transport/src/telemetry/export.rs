//! Sending spans to an OTLP receiver, from a thread of its own. When the receiver can't keep up, spans are lost
//! and no work waits.

use super::settings::{Sampler, Settings};
use super::{otlp, with_causes};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, redirect};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

const MAX_QUEUED_SPANS: usize = 16_384;
const MAX_BATCH_SPANS: usize = 1_024;
const GATHER: Duration = Duration::from_millis(250);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
const FLUSH_PATIENCE: Duration = Duration::from_secs(3);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

static OUTLET: OnceLock<(Sampler, mpsc::Sender<otlp::Span>)> = OnceLock::new();

/// Since the last warning.
static LOST_SPANS: AtomicUsize = AtomicUsize::new(0);

/// `None` if this process exports nothing.
pub(super) fn sampler() -> Option<Sampler> {
    OUTLET.get().map(|(sampler, _)| *sampler)
}

pub(super) fn queue(span: otlp::Span) {
    if OUTLET.get().is_some_and(|(_, queue)| queue.try_send(span).is_err()) {
        LOST_SPANS.fetch_add(1, Ordering::Relaxed);
    }
}

pub(super) struct Exporter {
    stop: CancellationToken,
    /// Disconnected when the thread has sent everything.
    flushed: std::sync::mpsc::Receiver<()>,
}

impl Exporter {
    pub(super) fn start(settings: Settings) -> Result<Self, String> {
        let client = Client::builder().redirect(redirect::Policy::none()).timeout(REQUEST_TIMEOUT).build();
        let client = client.map_err(|error| with_causes(&error))?;
        let (queue, spans) = mpsc::channel(MAX_QUEUED_SPANS);
        OUTLET.set((settings.sampler, queue)).map_err(|_| "their export is set up twice")?;
        let (stop, (busy, flushed)) = (CancellationToken::new(), std::sync::mpsc::channel());
        let courier = Courier { client, settings, stop: stop.clone() };
        let work = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a thread can have a runtime").block_on(courier.run(spans));
            drop(busy);
        };
        std::thread::Builder::new().name("otlp".into()).spawn(work).map_err(|error| error.to_string())?;
        Ok(Self { stop, flushed })
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.flushed.recv_timeout(FLUSH_PATIENCE);
    }
}

struct Courier {
    client: Client,
    settings: Settings,
    stop: CancellationToken,
}

impl Courier {
    async fn run(self, mut spans: mpsc::Receiver<otlp::Span>) {
        let mut warned_at: Option<Instant> = None;
        while !(spans.is_closed() && spans.is_empty()) {
            if spans.len() < MAX_BATCH_SPANS && self.stop.run_until_cancelled(sleep(GATHER)).await.is_none() {
                spans.close();
            }
            let batch: Vec<_> = std::iter::from_fn(|| spans.try_recv().ok()).take(MAX_BATCH_SPANS).collect();
            let count = batch.len();
            if count == 0 {
                continue;
            }
            let sent = self.send(otlp::request(&self.settings.resource, batch)).await;
            if sent.is_err() {
                LOST_SPANS.fetch_add(count, Ordering::Relaxed);
            }
            if warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL)
                && let lost @ 1.. = LOST_SPANS.swap(0, Ordering::Relaxed)
            {
                warned_at = Some(Instant::now());
                let why = sent.map_or_else(|error| with_causes(&error), |()| "their queue was full".into());
                tracing::warn!(lost, "spans did not reach OTEL_EXPORTER_OTLP_ENDPOINT: {why}");
            }
        }
    }

    async fn send(&self, body: Vec<u8>) -> reqwest::Result<()> {
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let Err(error) = self.post(body.clone()).await else { return Ok(()) };
            let may_pass = error.status().is_none_or(|status| matches!(status.as_u16(), 429 | 502..=504));
            match pauses.next().filter(|_| may_pass && !self.stop.is_cancelled()) {
                Some(pause) => self.stop.run_until_cancelled(sleep(pause)).await,
                None => return Err(error.without_url()),
            };
        }
    }

    async fn post(&self, body: Vec<u8>) -> reqwest::Result<()> {
        let request = self.client.post(self.settings.url.clone()).headers(self.settings.headers.clone());
        let response = request.header(CONTENT_TYPE, "application/x-protobuf").body(body).send().await?;
        response.error_for_status().map(drop)
    }
}
