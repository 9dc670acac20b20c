//! What an instance watches in Kafka beside its sagas: its participants' health, dead letters and alerts.

mod alerts;
mod cached;
mod health;
mod letters;
pub(crate) mod model;
mod tail;

pub use alerts::Webhook;

use alerts::{FAILED, Notifier, SENT};
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use cached::Cached;
use letters::Letters;
use model::{Health, Participants};
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry};
use sagastream_processor::{Brokers, Processor, Sagas};
use sagastream_transport::telemetry::{register, render_metrics};
use std::sync::Arc;
use std::time::Duration;

/// How long a person waits for Kafka's figures.
const PATIENCE: Duration = Duration::from_secs(1);

/// Scrapes are too far apart to use one another's figures, so each waits for its own.
const SCRAPE_PATIENCE: Duration = Duration::from_secs(5);

type Instance = Arc<Processor<Sagas>>;

/// It asks Kafka nothing while nobody asks it, unless it has alerts to send.
#[derive(Clone)]
pub struct Watch {
    processor: Instance,
    brokers: Brokers,
    health: Arc<Cached<Vec<Health>>>,
    letters: Arc<Letters>,
    posts: IntCounterVec,
}

impl Watch {
    /// With a webhook, it sends alerts from a task of the current runtime until the processor stops.
    pub fn start(processor: Instance, alerts: Option<Webhook>) -> Self {
        let brokers = Brokers::new(&processor.settings().kafka);
        let posts = Opts::new("sagastream_alerts_total", "Posts to the alerts' webhook.");
        let posts = IntCounterVec::new(posts, &["result"]).expect("its name is valid");
        for result in [SENT, FAILED] {
            posts.with_label_values(&[result]);
        }
        if let Some(webhook) = alerts {
            let (processor, brokers, posts) = (Arc::clone(&processor), brokers.clone(), posts.clone());
            tokio::spawn(Notifier { processor, brokers, webhook, posts }.run());
        }
        let letters = Letters::new(Arc::clone(&processor), brokers.clone());
        Self { processor, brokers, health: Arc::new(Cached::new()), letters, posts }
    }

    /// As it was a few seconds ago at most. Only the first to ask after a pause waits, and for no more than a second.
    pub async fn health(&self, participants: &[String]) -> Vec<Health> {
        self.health_within(participants, PATIENCE).await
    }

    async fn health_within(&self, participants: &[String], patience: Duration) -> Vec<Health> {
        if participants.is_empty() {
            return Vec::new();
        }
        let this = self.clone();
        let survey = async move {
            let all = this.participants();
            this.brokers.ask(move |line| health::survey(line, &all)).await
        };
        let known = self.health.get(survey, patience).await.unwrap_or_default();
        let each = participants.iter().map(|name| {
            known
                .iter()
                .find(|health| health.participant == *name)
                .cloned()
                .unwrap_or_else(|| health::unknown(name))
        });
        each.collect()
    }

    /// `None` while that is not known.
    pub async fn open_dead_letters(&self) -> Option<u64> {
        self.letters.open(PATIENCE).await?.into_iter().map(|(_, count)| count).sum()
    }

    /// `/api/v1/participants`, and all under `/api/v1/dead-letters`.
    pub fn router(&self) -> Router {
        let participants = async |State(watch): State<Self>| {
            Json(Participants { participants: watch.health(&watch.participants()).await })
        };
        let own = Router::new().route("/api/v1/participants", get(participants)).with_state(self.clone());
        own.merge(letters::router(Arc::clone(&self.letters)))
    }

    /// In Prometheus's text format. What is not known has no series.
    pub async fn metrics(&self) -> String {
        let participants = self.participants();
        let (health, open) = tokio::join!(
            self.health_within(&participants, SCRAPE_PATIENCE),
            self.letters.open(SCRAPE_PATIENCE)
        );
        let registry = Registry::new();
        register(&registry, Ok(self.posts.clone()));
        let gauge =
            |name, help, label| register(&registry, IntGaugeVec::new(Opts::new(name, help), &[label]));
        let letters = gauge(
            "sagastream_dead_letters_open",
            "Dead letters that nobody has replayed or discarded.",
            "owner",
        );
        let consumers = gauge(
            "sagastream_participant_consumers",
            "Live consumers of a participant's commands.",
            "participant",
        );
        let lag = gauge(
            "sagastream_participant_lag",
            "Commands that a participant has not handled.",
            "participant",
        );
        let set = |gauge: &IntGaugeVec, label: &str, value: Option<u64>| {
            if let Some(value) = value {
                gauge.with_label_values(&[label]).set(value.cast_signed());
            }
        };
        for (owner, count) in open.unwrap_or_default() {
            set(&letters, &owner, count);
        }
        for health in health {
            set(&consumers, &health.participant, health.consumers.map(Into::into));
            set(&lag, &health.participant, health.lag);
        }
        render_metrics(&registry)
    }

    fn participants(&self) -> Vec<String> {
        self.processor.machine().machine().participants()
    }
}

/// The application, and then its participants.
fn letter_owners(processor: &Instance) -> Vec<String> {
    let app = &processor.settings().app;
    let participants = processor.machine().machine().participants().into_iter().filter(|name| name != app);
    [app.clone()].into_iter().chain(participants).collect()
}
