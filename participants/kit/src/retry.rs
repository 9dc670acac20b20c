//! Trying again: waiting out an outage, and finding the message at fault in a batch.

use crate::{Database, Error, Metrics, Result, Transaction, panics};
use sagastream_proto::Timestamp;
use sagastream_transport::{Attempt, DeadLetter};
use std::time::{Duration, Instant};

/// How often a message may fail by itself before it is a dead letter.
const MAX_ATTEMPTS: usize = 4;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);

/// Pauses that double.
pub(crate) struct Backoff {
    next: Duration,
    told_at: Instant,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { next: FIRST_PAUSE, told_at: Instant::now() }
    }
}

impl Backoff {
    pub(crate) async fn pause(&mut self, doing: &str, error: &Error) {
        // An outage is logged while the pauses grow, and then now and then.
        if self.next < LONGEST_PAUSE || self.told_at.elapsed() >= REMINDER_INTERVAL {
            self.told_at = Instant::now();
            tracing::warn!(%error, "{doing} failed, and will be tried again");
        }
        tokio::time::sleep(self.next.max(error.wait().unwrap_or_default())).await;
        self.next = (self.next * 2).min(LONGEST_PAUSE);
    }
}

/// Runs `work` until it succeeds or has failed `max_attempts` times. An outage is no attempt, and a
/// panic is a failure.
async fn attempt<T, F: Future<Output = Result<T>>>(
    max_attempts: usize,
    work: impl Fn() -> F,
) -> std::result::Result<T, Vec<Attempt>> {
    let (mut attempts, mut backoff) = (Vec::new(), Backoff::default());
    loop {
        let error = match panics::contain(async { work().await }).await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if !matches!(error, Error::Unavailable(_)) {
            let attempt = Attempt::new(Timestamp::now(), error.to_string());
            // Naming the frames is slow, so it is left to the attempt that makes a dead letter.
            attempts.push(match error.backtrace().filter(|_| attempts.len() + 1 == MAX_ATTEMPTS) {
                Some(backtrace) => attempt.with_backtrace(backtrace.to_string()),
                None => attempt,
            });
            if attempts.len() == max_attempts || matches!(error, Error::Unreadable(_)) {
                return Err(attempts);
            }
        }
        backoff.pause("handling a message", &error).await;
    }
}

/// Runs the work for one message, and gives its failures if it has had all its attempts.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(
    work: impl Fn() -> F,
) -> std::result::Result<T, Vec<Attempt>> {
    attempt(MAX_ATTEMPTS, work).await
}

/// Runs `work` over all of `items`, in order, halving a batch that fails. Returns the results of the
/// batches that succeeded, and the items that keep failing alone.
pub(crate) async fn isolate<'a, I, T, F: Future<Output = Result<T>>>(
    items: &'a [I],
    work: impl Fn(&'a [I]) -> F,
) -> (Vec<T>, Vec<(&'a I, Vec<Attempt>)>) {
    let (mut done, mut failed) = (Vec::new(), Vec::new());
    let mut batches = vec![items];
    while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
        match (attempt(if batch.len() == 1 { MAX_ATTEMPTS } else { 1 }, || work(batch)).await, batch) {
            (Ok(value), _) => done.push(value),
            (Err(attempts), [item]) => failed.push((item, attempts)),
            (Err(_), _) => {
                let (first, second) = batch.split_at(batch.len() / 2);
                batches.extend([second, first]);
            }
        }
    }
    (done, failed)
}

/// Commits `letters` to the outbox, together with what `also` queues, however long that takes.
pub(crate) async fn bury(
    database: &Database,
    metrics: &Metrics,
    service: &str,
    letters: &[DeadLetter],
    also: impl Fn(&mut Transaction),
) {
    if letters.is_empty() {
        return;
    }
    for DeadLetter { origin, saga_id, attempts, .. } in letters {
        let error = attempts.last().map(|attempt| &attempt.error);
        tracing::error!(?origin, saga_id, error, "a message became a dead letter");
    }
    let write = async || {
        let mut tx = database.begin().await?;
        letters.iter().for_each(|letter| tx.publish_dead_letter(service, letter));
        also(&mut tx);
        tx.commit().await
    };
    let mut backoff = Backoff::default();
    while let Err(error) = write().await {
        backoff.pause("writing a dead letter", &error).await;
    }
    metrics.count_dead_letters(letters.len());
}
