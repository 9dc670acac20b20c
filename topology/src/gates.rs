//! The bound on the `do` commands that await each participant, and the queue behind it.
//!
//! A participant may have as many commands outstanding as it answered in the last third of a timeout. By
//! Little's law each is then answered in about a third of its time, however long the backlog. One that
//! answers sooner earns a bound far above what it uses, and nothing queues.

use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::BTreeSet;
use std::time::Duration;

/// A saga that has been queued for this long raises an alert.
pub const LONG_QUEUE_WAIT: Duration = Duration::from_mins(5);

/// What a participant is assumed to answer for one task, until it lets a command time out.
const ASSUMED_ANSWERS_PER_SECOND: u64 = 25;
const MAX_ASSUMED_PLACES: u64 = 1024;
/// Even a silent participant has these, so that its return is noticed.
const MIN_PLACES: u64 = 8;
const PERIODS_PER_TIMEOUT: u64 = 3;

/// The gates of one task. They are kept in memory only, and rebuilt by
/// [`Machine::recall`](crate::Machine::recall).
#[derive(Clone, Debug, Default)]
pub struct Gates(SmallVec<[Gate; 4]>);

/// Which gate a step passes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entrance {
    /// A hash of its name, which is the same in every definition.
    pub participant: u64,
    pub timeout: Duration,
}

/// A step holds a place from its `do` until it is settled or parked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Place {
    InTime,
    /// Its `do` has timed out. It keeps the place, or a silent participant would be fed the whole queue.
    Overdue,
}

/// Oldest first: when it was queued, the saga and the step.
type Ticket = (Timestamp, Box<str>, u8);

#[derive(Clone, Debug)]
pub(crate) struct Gate {
    participant: u64,
    /// The shortest of the steps that have come here.
    timeout_ms: u64,
    held: u64,
    overdue: u64,
    /// The overdue places that don't count, because later commands have been answered in time. So a few
    /// sagas that are stuck don't hold up the rest.
    excused: u64,
    /// Whether a command has timed out since the gate was last empty.
    doubted: bool,
    answers: Answers,
    queue: BTreeSet<Ticket>,
}

/// A count over a sliding period, estimated from two fixed ones.
#[derive(Clone, Copy, Debug, Default)]
struct Answers {
    began_ms: u64,
    current: u64,
    previous: u64,
}

impl Gates {
    /// The next queued saga that has room. Apply [`Input::Admitted`](crate::Input::Admitted) to it before
    /// asking again. Only an input makes room: time alone never does.
    pub fn next_admitted(&mut self, now: Timestamp) -> Option<Box<str>> {
        let gate = self.0.iter_mut().find(|gate| gate.has_admissions(now))?;
        gate.queue.pop_first().map(|(_, saga_id, _)| saga_id)
    }

    pub fn has_admissions(&self, now: Timestamp) -> bool {
        self.0.iter().any(|gate| gate.has_admissions(now))
    }

    /// How many commands are queued.
    pub fn queued(&self) -> usize {
        self.0.iter().map(|gate| gate.queue.len()).sum()
    }

    pub(crate) fn at(&mut self, Entrance { participant, timeout }: Entrance) -> &mut Gate {
        let index = self.0.iter().position(|gate| gate.participant == participant).unwrap_or_else(|| {
            self.0.push(Gate::new(participant));
            self.0.len() - 1
        });
        let gate = &mut self.0[index];
        gate.timeout_ms = gate.timeout_ms.min(timeout.as_millis() as u64);
        gate
    }
}

impl Gate {
    fn new(participant: u64) -> Self {
        Self {
            participant,
            timeout_ms: u64::MAX,
            held: 0,
            overdue: 0,
            excused: 0,
            doubted: false,
            answers: Answers::default(),
            queue: BTreeSet::new(),
        }
    }

    fn period_ms(&self) -> u64 {
        self.timeout_ms.div_ceil(PERIODS_PER_TIMEOUT)
    }

    fn has_room(&self, now: Timestamp) -> bool {
        let load = self.held.saturating_sub(self.excused);
        let assumed = (ASSUMED_ANSWERS_PER_SECOND * self.timeout_ms / 1000).min(MAX_ASSUMED_PLACES);
        (!self.doubted && load < assumed) || load < MIN_PLACES + self.answers.lately(now, self.period_ms())
    }

    fn has_admissions(&self, now: Timestamp) -> bool {
        !self.queue.is_empty() && self.has_room(now)
    }

    /// Whether a command that has been queued `since` then, or a new one, may be sent now.
    pub(crate) fn admits(&self, since: Option<Timestamp>, now: Timestamp) -> bool {
        let is_next = self.queue.first().is_none_or(|(first, ..)| since.is_some_and(|since| since <= *first));
        is_next && self.has_room(now)
    }

    pub(crate) fn enqueue(&mut self, since: Timestamp, saga_id: &str, step: u8) {
        self.queue.insert((since, saga_id.into(), step));
    }

    pub(crate) fn dequeue(&mut self, since: Timestamp, saga_id: &str, step: u8) {
        self.queue.remove(&(since, saga_id.into(), step));
    }

    pub(crate) fn take(&mut self, place: Place) {
        self.held += 1;
        if place == Place::Overdue {
            self.note_overdue();
        }
    }

    pub(crate) fn note_overdue(&mut self) {
        self.overdue += 1;
        self.doubted = true;
    }

    /// `answered_at` is given if it is the participant's answer that frees the place.
    pub(crate) fn free(&mut self, place: Place, answered_at: Option<Timestamp>) {
        self.held = self.held.saturating_sub(1);
        match place {
            Place::Overdue => {
                self.overdue = self.overdue.saturating_sub(1);
                self.excused = self.excused.saturating_sub(1);
            }
            Place::InTime if answered_at.is_some() => self.excused = self.overdue,
            Place::InTime => {}
        }
        if let Some(now) = answered_at {
            self.answers = self.answers.at(now, self.period_ms());
            self.answers.current += 1;
        }
        self.doubted &= self.held > 0 || !self.queue.is_empty();
    }
}

impl Answers {
    /// With the fixed periods moved on to `now`.
    fn at(self, now: Timestamp, period_ms: u64) -> Self {
        match now.millis().saturating_sub(self.began_ms) {
            elapsed if elapsed < period_ms => self,
            elapsed if elapsed < 2 * period_ms => {
                Self { began_ms: self.began_ms + period_ms, current: 0, previous: self.current }
            }
            _ => Self { began_ms: now.millis(), current: 0, previous: 0 },
        }
    }

    fn lately(self, now: Timestamp, period_ms: u64) -> u64 {
        let Self { began_ms, current, previous } = self.at(now, period_ms);
        let overlap_ms = period_ms - now.millis().saturating_sub(began_ms);
        current + previous.saturating_mul(overlap_ms) / period_ms
    }
}
