//! Sending alerts and dead letters to a webhook.
//!
//! The instance that has task 0 does it. It stores its place in the topics only once the webhook has taken
//! everything before it, so an alert may come twice, and is never lost.

mod digest;
mod message;
mod pace;
mod webhook;

pub use webhook::Webhook;

use super::letters::Opened;
use super::model::LetterId;
use super::tail::Tail;
use super::{Instance, letter_owners};
use digest::{Digest, Group};
use message::Message;
use pace::Pace;
use prometheus::IntCounterVec;
use sagastream_processor::{Brokers, Line, Logged, Outgoing, TaskPhase, Unanswered};
use sagastream_proto::{Timestamp, topics};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// Between rounds, while something is unsent and while nothing is.
const BUSY_POLL: Duration = Duration::from_secs(1);
const IDLE_POLL: Duration = Duration::from_secs(3);

/// How long one round may read, when there is a backlog.
const CATCH_UP: Duration = Duration::from_secs(2);

/// The key of the [`Progress`] in `<app>.handled`.
const PROGRESS_KEY: &str = "alerts";

pub(super) const SENT: &str = "sent";
pub(super) const FAILED: &str = "failed";

#[derive(Clone)]
pub(super) struct Notifier {
    pub processor: Instance,
    pub brokers: Brokers,
    pub webhook: Webhook,
    /// By result.
    pub posts: IntCounterVec,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    offsets: Tail,
    #[serde(flatten)]
    pace: Pace,
    /// What lies between the stored offsets and these.
    #[serde(skip)]
    unsent: Digest,
    /// The progress as it was after a post, until Kafka has it.
    #[serde(skip)]
    unstored: Option<Vec<u8>>,
}

impl Notifier {
    /// Runs until the processor stops.
    pub(super) async fn run(self) {
        let rounds = async {
            let mut progress: Option<Progress> = None;
            loop {
                let is_idle = progress.as_ref().is_none_or(|progress| progress.unsent.total == 0);
                tokio::time::sleep(if is_idle { IDLE_POLL } else { BUSY_POLL }).await;
                progress = if self.is_on_duty() { self.round(progress).await } else { None };
            }
        };
        tokio::select! {
            () = rounds => {}
            () = self.processor.stopping() => {}
        }
    }

    fn is_on_duty(&self) -> bool {
        let is_own = |phase| matches!(phase, TaskPhase::Running | TaskPhase::Restoring);
        self.processor.tasks().iter().any(|report| report.task == 0 && is_own(report.phase))
    }

    async fn round(&self, progress: Option<Progress>) -> Option<Progress> {
        let this = self.clone();
        let read = move |line: &mut Line| {
            let mut progress = progress.or_else(|| noted(this.load(line)))?;
            this.read_on(line, &mut progress);
            Some(progress)
        };
        let mut progress = self.brokers.ask(read).await?;
        if progress.pace.is_due(Timestamp::now()) && self.is_on_duty() {
            self.send(&mut progress).await;
        }
        if let Some(value) = progress.unstored.clone() {
            let (topic, key) = (topics::handled(self.app()), PROGRESS_KEY.into());
            let stored = self.brokers.append(Outgoing { topic, key, value, ..Outgoing::default() }).await;
            progress.unstored.take_if(|_| noted(stored).is_some());
        }
        Some(progress)
    }

    async fn send(&self, progress: &mut Progress) {
        let outcome = self.webhook.post(&Message::new(self.app(), &progress.unsent)).await;
        self.posts.with_label_values(&[if outcome.is_ok() { SENT } else { FAILED }]).inc();
        match outcome {
            Ok(()) => {
                let Digest { total, groups } = std::mem::take(&mut progress.unsent);
                tracing::info!(alerts = total, "the webhook has taken a message");
                progress.pace.sent(groups.into_iter().map(|group| group.subject).collect(), Timestamp::now());
                progress.unstored = Some(serde_json::to_vec(progress).expect("it has only text and numbers"));
            }
            Err(failure) => {
                let (alerts, error) = (progress.unsent.total, failure.why);
                tracing::warn!(alerts, error, "the alerts' webhook failed, and will be tried again");
                progress.pace.failed(failure.retry_after, Timestamp::now());
            }
        }
    }

    /// Without a stored progress, everything that the topics hold is news.
    fn load(&self, line: &mut Line) -> Result<Progress, Unanswered> {
        let (topic, mut tail, mut progress) = (topics::handled(self.app()), Tail::default(), None);
        let spans = line.spans(std::slice::from_ref(&topic))?.concat();
        if spans.is_empty() {
            return Err(Unanswered(format!(
                "it does not know {topic}: if that was deleted, restart an instance"
            )));
        }
        let mut keep = |_, record: Logged<'_>| {
            if record.key == PROGRESS_KEY.as_bytes() {
                progress = record.value.and_then(|value| serde_json::from_slice(value).ok());
            }
        };
        while !tail.follow(line, &topic, &spans, Instant::now() + CATCH_UP, &mut keep)? {}
        Ok(progress.unwrap_or_default())
    }

    /// Each topic is asked about apart and has its own time, so that trouble with one silences no other.
    fn read_on(&self, line: &mut Line, progress: &mut Progress) {
        let console = &self.webhook.console_url;
        let Progress { offsets, pace, unsent, .. } = progress;
        let mut add = |one: Group| {
            pace.note(&one.subject, Timestamp::now());
            unsent.add(one);
        };
        let mut follow = |topic: String, visit: &mut dyn FnMut(i32, Logged<'_>)| {
            let spans = line.spans(std::slice::from_ref(&topic));
            let deadline = Instant::now() + CATCH_UP;
            noted(spans.and_then(|spans| offsets.follow(line, &topic, &spans.concat(), deadline, visit)));
        };
        follow(topics::alerts(self.app()), &mut |_, record| match serde_json::from_slice(
            record.value.unwrap_or_default(),
        ) {
            Ok(alert) => add(Group::of_alert(alert, console)),
            Err(error) => tracing::warn!(%error, record.offset, "a record among the alerts is not one"),
        });
        for owner in letter_owners(&self.processor) {
            follow(topics::dead_letters(&owner), &mut |partition, record| {
                let id = LetterId { owner: owner.clone(), partition, offset: record.offset };
                add(Group::of_letter(id, Opened::read(record), console));
            });
        }
    }

    fn app(&self) -> &str {
        &self.processor.settings().app
    }
}

fn noted<T>(outcome: Result<T, Unanswered>) -> Option<T> {
    outcome.inspect_err(|error| tracing::warn!(%error, "alerts wait for Kafka")).ok()
}
