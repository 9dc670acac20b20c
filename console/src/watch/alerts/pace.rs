//! When what has been gathered is sent.

use super::digest::Subject;
use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A burst is sent once it has paused for this long, or has lasted for `LONGEST_GATHERING`.
const LULL: Duration = Duration::from_secs(5);
const LONGEST_GATHERING: Duration = Duration::from_secs(30);

/// More of a subject that has just been told waits for this long, and is then summed up.
const REMINDER: Duration = Duration::from_secs(300);

/// Between any two messages, whatever is new.
const MIN_GAP: Duration = Duration::from_secs(10);

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Pace {
    /// When each was last sent. It is stored, so that a restart does not repeat a storm's messages.
    told: Vec<(Subject, Timestamp)>,
    /// When the first and the latest of what is unsent were read, leaving out what was `told` then.
    #[serde(skip)]
    news: Option<(Timestamp, Timestamp)>,
    /// When the first of the rest is to be summed up.
    #[serde(skip)]
    reminder: Option<Timestamp>,
    #[serde(skip)]
    not_before: Timestamp,
    #[serde(skip)]
    backoff: Duration,
}

impl Pace {
    pub(super) fn note(&mut self, subject: &Subject, now: Timestamp) {
        let told = self.told.iter().find(|(told, _)| told == subject);
        match told.map(|&(_, at)| at.min(now) + REMINDER).filter(|&due| now < due) {
            Some(due) => self.reminder = Some(self.reminder.map_or(due, |earlier| earlier.min(due))),
            None => self.news = Some((self.news.map_or(now, |(first, _)| first), now)),
        }
    }

    pub(super) fn is_due(&self, now: Timestamp) -> bool {
        let news = self.news.map(|(first, latest)| (first + LONGEST_GATHERING).min(latest + LULL));
        now >= self.not_before && news.into_iter().chain(self.reminder).any(|due| now >= due)
    }

    pub(super) fn failed(&mut self, retry_after: Option<Duration>, now: Timestamp) {
        self.backoff = (self.backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
        self.not_before = now + self.backoff.max(retry_after.unwrap_or_default());
    }

    pub(super) fn sent(&mut self, subjects: Vec<Subject>, now: Timestamp) {
        let mut told = std::mem::take(&mut self.told);
        told.retain(|(subject, at)| now < *at + REMINDER && !subjects.contains(subject));
        told.extend(subjects.into_iter().map(|subject| (subject, now)));
        *self = Self { told, not_before: now + MIN_GAP, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::super::digest::Kind;
    use super::*;

    /// The seconds at which messages go, when `step_at` says at which step a saga parks in each second.
    fn messages(step_at: impl Fn(u64) -> Option<&'static str>) -> Vec<u64> {
        let (mut pace, mut unsent, mut sent) = (Pace::default(), Vec::new(), Vec::new());
        for second in 0..1500 {
            let now = Timestamp::from_millis(second * 1000);
            if let Some(step) = step_at(second) {
                let subject =
                    Subject { kind: Kind::Parked, saga: None, owner: None, step: Some(step.into()) };
                pace.note(&subject, now);
                unsent.push(subject);
            }
            if pace.is_due(now) {
                pace.sent(std::mem::take(&mut unsent), now);
                sent.push(second);
            }
        }
        assert!(unsent.is_empty(), "something was never sent");
        sent
    }

    #[test]
    fn a_burst_is_one_message_and_a_storm_is_summed_up_every_five_minutes() {
        assert_eq!(messages(|second| (second < 20).then_some("charge")), [24]);
        assert_eq!(messages(|second| (second < 700).then_some("charge")), [30, 330, 630, 930]);
    }

    #[test]
    fn something_new_does_not_wait_behind_a_storm() {
        let step_at = |second| (second < 200).then_some(if second == 100 { "ship" } else { "charge" });
        assert_eq!(messages(step_at), [30, 105, 405]);
    }
}
