//! What a saga knows of one step.

use crate::gates::{LONG_QUEUE_WAIT, Place};
use sagastream_proto::{Intent, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub phase: Phase,
    /// While there is one, the phase is the incident's and not part of the saga's course.
    pub incident: Option<Incident>,
    /// At its participant's gate.
    pub place: Option<Place>,
    /// Of the wait for an outside event. It runs through all tries.
    pub patience: Option<Timer>,
    /// Its place in the order of completion, from 1.
    pub rank: u8,
    /// Of any intent and key. It numbers their ids.
    pub commands_sent: u16,
    pub key: Key,
}

/// The idempotency key in use, and what has passed under it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Key {
    /// How many keys came before it.
    pub generation: u16,
    /// The commands up to this number had an earlier key.
    pub after: u16,
    pub first_sent_at: Option<Timestamp>,
    facts: u8,
}

#[derive(Clone, Copy)]
pub(crate) enum Fact {
    /// A success is recorded, so another is a duplicate.
    Succeeded,
    /// The participant has answered an undo that the saga never committed.
    Spoiled,
    SentBlock,
    SentUndo,
    SentSettle,
    /// A success is recorded under the key before this one.
    EarlierSucceeded,
    /// That success came after its key was replaced, and no operator has seen to it yet.
    Surplus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Phase {
    #[default]
    NotSent,
    /// For an outside event.
    Listening,
    /// Its `do` waits for a place at the gate.
    Queued {
        since: Timestamp,
        alerted: bool,
    },
    Awaiting(Wait),
    Applied,
    Refused,
    /// Its `do` was given up unanswered, so it may or may not be applied.
    InDoubt,
    /// Or blocked: either way it has no effect.
    Undone,
    /// No command would help. It takes an operator.
    Stuck(Impasse),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Impasse {
    /// It is not applied, and the saga cannot turn back.
    Refused,
    /// It was applied, and its participant says that it no longer is.
    Lost,
    /// It succeeded late, and has no undo.
    NoUndo,
    /// It succeeded while an operator was declaring that it had not.
    Disputed,
    /// It is applied, but its result is too large to keep.
    Oversized,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Incident {
    LateSuccess,
    /// A success and the confirmation of an undo crossed, and the success may be the newer.
    Crossed,
    /// An applied step was reported undone or blocked.
    Lost,
    /// The saga was abandoned with this effect standing, or perhaps standing.
    LeftStanding,
}

/// A command that has been sent and not answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub errand: Errand,
    /// How many times it has been sent.
    pub attempt: u16,
    /// The answers to commands up to this number are older than the wait.
    pub after: u16,
    pub timer: Timer,
    pub crossing: Option<Crossing>,
}

/// A success that came while an undo was awaited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Crossing {
    /// The commands up to this number were sent before it came.
    pub after: u16,
    /// By the participant's clock.
    pub occurred_at: Option<Timestamp>,
}

/// An intent, with what it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Errand {
    Do,
    Ask,
    Block,
    Undo,
    Settle { applied: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Timer {
    Running(Timestamp),
    /// Running, and this attempt has had its one fresh deadline.
    Renewed(Timestamp),
    /// Nothing more is sent, but an answer is still taken.
    Parked(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Obstacle {
    /// Every attempt timed out.
    Silence,
    /// The participant no longer knows what became of the step.
    Expired,
}

impl Errand {
    pub(crate) fn intent(self) -> Intent {
        match self {
            Self::Do => Intent::Do,
            Self::Ask => Intent::Ask,
            Self::Block => Intent::Block,
            Self::Undo => Intent::Undo,
            Self::Settle { .. } => Intent::Settle,
        }
    }

    pub(crate) fn verdict(self) -> Option<bool> {
        if let Self::Settle { applied } = self { Some(applied) } else { None }
    }
}

impl Timer {
    pub(crate) fn deadline(mut self) -> Option<Timestamp> {
        self.deadline_mut().copied()
    }

    fn deadline_mut(&mut self) -> Option<&mut Timestamp> {
        match self {
            Self::Running(deadline) | Self::Renewed(deadline) => Some(deadline),
            Self::Parked(_) => None,
        }
    }
}

impl Key {
    pub(crate) fn has(self, fact: Fact) -> bool {
        self.facts & 1 << fact as u8 != 0
    }

    pub(crate) fn set(&mut self, fact: Fact, holds: bool) {
        self.facts = self.facts & !(1 << fact as u8) | u8::from(holds) << fact as u8;
    }
}

impl Progress {
    pub(crate) fn wait(&self) -> Option<Wait> {
        if let Phase::Awaiting(wait) = self.phase { Some(wait) } else { None }
    }

    pub(crate) fn errand(&self) -> Option<Errand> {
        self.wait().map(|wait| wait.errand)
    }

    /// What an operator found, while the participant has yet to confirm that it knows.
    pub(crate) fn verdict(&self) -> Option<bool> {
        self.errand()?.verdict()
    }

    /// Whether the saga counts the step as applied.
    pub(crate) fn is_done(&self) -> bool {
        self.phase == Phase::Applied || self.verdict() == Some(true)
    }

    /// Whether the step waits for something or somebody.
    pub(crate) fn is_busy(&self) -> bool {
        matches!(self.phase, Phase::Listening | Phase::Queued { .. } | Phase::Awaiting(_) | Phase::Stuck(_))
    }

    /// Whether the `do` is out, and it is still open whether it will be applied.
    pub(crate) fn is_in_flight(&self) -> bool {
        matches!(self.errand(), Some(Errand::Do | Errand::Ask | Errand::Block))
    }

    pub(crate) fn has_incident(&self) -> bool {
        self.incident.is_some() || self.key.has(Fact::Surplus)
    }

    pub(crate) fn timer(&self) -> Option<Timer> {
        match self.phase {
            Phase::Awaiting(wait) => Some(wait.timer),
            Phase::Listening => self.patience,
            Phase::Queued { since, alerted: false } => Some(Timer::Running(since + LONG_QUEUE_WAIT)),
            _ => None,
        }
    }

    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.timer()?.deadline()
    }

    pub(crate) fn is_parked(&self) -> bool {
        matches!(self.phase, Phase::Stuck(_))
            || matches!(self.timer(), Some(Timer::Parked(_)))
            || self.key.has(Fact::Surplus)
    }

    /// Makes the next `do` a new request to the participant, which would repeat its answer to the old key.
    pub(crate) fn use_fresh_key(&mut self) {
        let old = self.key;
        let generation = old.generation.saturating_add(1);
        self.key = Key { generation, after: self.commands_sent, ..Key::default() };
        self.key.set(Fact::EarlierSucceeded, old.has(Fact::Succeeded));
        self.key.set(Fact::Surplus, old.has(Fact::Surplus));
    }

    pub(crate) fn times_mut(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let (of_phase, of_crossing) = match &mut self.phase {
            Phase::Queued { since, .. } => (Some(since), None),
            Phase::Awaiting(Wait { timer, crossing, .. }) => {
                (timer.deadline_mut(), crossing.as_mut().and_then(|crossing| crossing.occurred_at.as_mut()))
            }
            _ => (None, None),
        };
        let of_patience = self.patience.as_mut().and_then(Timer::deadline_mut);
        [of_phase, of_crossing, of_patience, self.key.first_sent_at.as_mut()].into_iter().flatten()
    }
}
