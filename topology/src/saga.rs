//! The stored state of one saga: a direction, and a phase for each step.

use crate::definition::Ending;
use crate::history::History;
use crate::payload::Payload;
use crate::{Definition, Version};
use sagastream_proto::{Intent, Timestamp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// One run of a definition. Steps are known by their place, so it means something only beside the version
/// of the definition that it records.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Saga {
    pub(crate) version: Version,
    /// Of the start, to tell a repeat from a conflict.
    pub(crate) fingerprint: u64,
    pub(crate) life: Life,
    pub(crate) direction: Direction,
    pub(crate) steps: SmallVec<[Progress; 3]>,
    pub(crate) history: History,
    pub(crate) payload: Payload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Life {
    Open,
    /// Open, but it fell due on a machine that lacks its version of the definition.
    Stranded {
        look_again_at: Timestamp,
    },
    /// Its outcome is published.
    Ended {
        expires_at: Timestamp,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Direction {
    Forward,
    Backward(Setback),
}

/// What turned a saga back.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Setback {
    /// `reason` is the participant's own, and may be empty.
    Refused {
        step: u8,
        reason: Box<str>,
    },
    TimedOut {
        step: u8,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub phase: Phase,
    /// Of any intent. It numbers their ids.
    pub commands_sent: u16,
    pub first_sent_at: Option<Timestamp>,
}

/// What the saga knows of one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Phase {
    #[default]
    NotSent,
    Awaiting(Wait),
    Applied,
    Refused,
    /// Its `do` timed out, so it may or may not be applied.
    InDoubt,
    Undone,
}

/// A command that has been sent and not answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub intent: Intent,
    /// How many times it has been sent.
    pub attempt: u16,
    pub timer: Timer,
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

/// Which of the definition's named states a saga is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Position {
    Doing(u8),
    Undoing(u8),
    Ended,
}

/// How a saga stands, in words that are the same for every definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Compensating,
    /// It needs a person, or an answer that it has stopped asking for.
    Parked,
    Completed,
    Compensated,
    Abandoned,
}

impl Timer {
    pub(crate) fn deadline(self) -> Option<Timestamp> {
        match self {
            Self::Running(deadline) | Self::Renewed(deadline) => Some(deadline),
            Self::Parked(_) => None,
        }
    }
}

impl Saga {
    /// When the saga next needs [`Input::Deadline`](crate::Input::Deadline). For a finished saga that is
    /// the end of its retention. Only a parked saga can have none.
    pub fn deadline(&self) -> Option<Timestamp> {
        match self.life {
            Life::Open => self.waits().filter_map(|(_, wait)| wait.timer.deadline()).min(),
            Life::Stranded { look_again_at } => Some(look_again_at),
            Life::Ended { expires_at } => Some(expires_at),
        }
    }

    pub fn status(&self) -> Status {
        let parked = self.waits().any(|(_, wait)| matches!(wait.timer, Timer::Parked(_)));
        match (self.life, &self.direction) {
            (Life::Ended { .. }, Direction::Forward) => Status::Completed,
            (Life::Ended { .. }, Direction::Backward(_)) => Status::Compensated,
            (Life::Stranded { .. }, _) => Status::Parked,
            (Life::Open, _) if parked => Status::Parked,
            (Life::Open, Direction::Forward) => Status::Running,
            (Life::Open, Direction::Backward(_)) => Status::Compensating,
        }
    }

    pub fn is_gated(&self) -> bool {
        false
    }

    /// Of the definition that the saga started with.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The unanswered commands, by step.
    pub(crate) fn waits(&self) -> impl Iterator<Item = (u8, Wait)> {
        self.steps.iter().zip(0..).filter_map(|(progress, step)| match progress.phase {
            Phase::Awaiting(wait) => Some((step, wait)),
            _ => None,
        })
    }

    pub(crate) fn position(&self) -> Position {
        match self.waits().next() {
            Some((step, Wait { intent: Intent::Undo, .. })) => Position::Undoing(step),
            Some((step, _)) => Position::Doing(step),
            None => Position::Ended,
        }
    }

    /// The ending that the saga has reached or is heading for.
    pub(crate) fn ending<'d>(&self, definition: &'d Definition) -> &'d Ending {
        let outcome = &definition.outcome;
        match self.direction {
            Direction::Forward => &outcome.completed,
            Direction::Backward(Setback::Refused { step, .. }) => {
                definition.step(step).on_refusal.as_ref().unwrap_or(&outcome.compensated)
            }
            Direction::Backward(Setback::TimedOut { .. }) => &outcome.compensated,
        }
    }

    /// Why the saga turned back, if it did.
    pub(crate) fn reason(&self, definition: &Definition) -> Option<String> {
        let Direction::Backward(setback) = &self.direction else { return None };
        Some(match setback {
            Setback::Refused { step, reason } => {
                let step = definition.call(*step);
                let colon = if reason.is_empty() { "" } else { ": " };
                [&step.participant, " answered ", &step.action.refusal, colon, reason].concat()
            }
            Setback::TimedOut { step } => {
                let step = definition.call(*step);
                [&step.participant, " did not answer ", &step.action.send, " in time"].concat()
            }
        })
    }
}
