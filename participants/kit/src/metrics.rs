//! What a service tells Prometheus.
//!
//! Lag and the outbox are sampled by tasks of their own, because they matter most when the consumer or the
//! relay is stuck.

use crate::{Database, Error, Result, offsets};
use parking_lot::Mutex;
use prometheus::{Gauge, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};
use rdkafka::ClientConfig;
use rdkafka::consumer::BaseConsumer;
use sagastream_proto::protocol::Answer;
use sagastream_transport::Quiet;
use sagastream_transport::telemetry::{register, render_metrics};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);

/// A sample of the outbox that takes longer counts as failed.
const SAMPLE_PATIENCE: Duration = Duration::from_secs(10);

const OUTBOX: &str = "
    SELECT (SELECT count(*) FROM sagastream.outbox),
           (SELECT extract(epoch FROM now() - created_at)::float8 FROM sagastream.outbox ORDER BY id LIMIT 1)";

/// A running service's metrics. Clones share them.
#[derive(Clone)]
pub struct Metrics(Arc<Instruments>);

struct Instruments {
    registry: Registry,
    answers: IntCounterVec,
    dead_letters: IntCounter,
    lag: IntGaugeVec,
    outbox_rows: IntGauge,
    outbox_age: Gauge,
    /// The oldest row's age in seconds, and when that was read.
    oldest_row: Mutex<Option<(f64, Instant)>>,
    stale: IntGaugeVec,
}

impl Metrics {
    pub(crate) fn new(service: &str) -> Self {
        let opts = |name, help| {
            Opts::new(name, help).namespace("sagastream_participant").const_label("service", service)
        };
        let answers = opts("commands_answered_total", "Answers that this instance committed.");
        let dead_letters = opts("dead_letters_total", "Dead letters that this instance committed.");
        let lag = opts("consumer_lag", "Offsets that the service's group has yet to commit.");
        let outbox_rows = opts("outbox_depth", "Rows in the outbox.");
        let outbox_age = opts("outbox_oldest_age_seconds", "The age of the outbox's oldest row, or 0.");
        let stale = opts("sample_failed", "1 if the last sample of the outbox, or of a topic's lag, failed.");
        let registry = Registry::new();
        Self(Arc::new(Instruments {
            answers: register(&registry, IntCounterVec::new(answers, &["answer"])),
            dead_letters: register(&registry, IntCounter::with_opts(dead_letters)),
            lag: register(&registry, IntGaugeVec::new(lag, &["topic"])),
            outbox_rows: register(&registry, IntGauge::with_opts(outbox_rows)),
            outbox_age: register(&registry, Gauge::with_opts(outbox_age)),
            oldest_row: Mutex::default(),
            stale: register(&registry, IntGaugeVec::new(stale, &["of"])),
            registry,
        }))
    }

    /// For the service's own metrics, which [`Metrics::render`] then includes.
    pub fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// In Prometheus's text format. It waits for nothing: lag and the outbox are sampled every two seconds.
    pub fn render(&self) -> String {
        let oldest_row = *self.0.oldest_row.lock();
        self.0.outbox_age.set(oldest_row.map_or(0.0, |(age, read)| age + read.elapsed().as_secs_f64()));
        render_metrics(&self.0.registry)
    }

    pub(crate) fn count_answers(&self, answers: &[Answer]) {
        for run in answers.chunk_by(PartialEq::eq) {
            let label = match run[0] {
                Answer::Success => "success",
                Answer::Refusal => "refusal",
                Answer::Blocked => "blocked",
                Answer::Undone => "undone",
                Answer::NotFound => "not_found",
                Answer::StillWorking => "still_working",
                Answer::Expired => "expired",
            };
            self.0.answers.with_label_values(&[label]).inc_by(run.len() as u64);
        }
    }

    pub(crate) fn count_dead_letters(&self, letters: usize) {
        self.0.dead_letters.inc_by(letters as u64);
    }

    pub(crate) async fn sample_outbox(self, database: Database) {
        loop {
            let rows = timeout(SAMPLE_PATIENCE, database.query(OUTBOX, &[])).await;
            let rows = rows.map_err(Error::unavailable).flatten();
            if let Some(rows) = self.sampled("outbox", rows) {
                self.0.outbox_rows.set(rows[0].get(0));
                *self.0.oldest_row.lock() = rows[0].get::<_, Option<f64>>(1).map(|age| (age, Instant::now()));
            }
            sleep(SAMPLE_INTERVAL).await;
        }
    }

    /// `group` is the configuration of the topic's consumer.
    pub(crate) async fn sample_lag(self, group: ClientConfig, topic: String) {
        let (_alive, mut ended) = oneshot::channel::<()>();
        // The client blocks. A runtime that is shutting down would wait for it in `spawn_blocking`.
        std::thread::spawn(move || {
            let client = group.create_with_context(Quiet).map_err(Error::failed);
            let Some(client): Option<BaseConsumer<Quiet>> = self.sampled(&topic, client) else { return };
            while ended.try_recv() == Err(oneshot::error::TryRecvError::Empty) {
                if let Some(lag) = self.sampled(&topic, offsets::lag(&client, &topic)) {
                    self.0.lag.with_label_values(&[&topic]).set(lag);
                }
                // Errors queue up until they are polled for.
                while client.poll(Duration::ZERO).is_some() {}
                std::thread::sleep(SAMPLE_INTERVAL);
            }
        });
        std::future::pending().await
    }

    fn sampled<T>(&self, of: &str, sample: Result<T>) -> Option<T> {
        self.0.stale.with_label_values(&[of]).set(sample.is_err().into());
        sample.inspect_err(|error| tracing::debug!(%error, of, "cannot take a sample")).ok()
    }
}
