//! The stored state of one saga: a direction, and the progress of each step.

use crate::definition::Ending;
use crate::history::{History, Note};
use crate::inbox::Inbox;
use crate::payload::Payload;
use crate::progress::{Errand, Phase, Progress};
use crate::{Definition, Version};
use sagastream_proto::{Timestamp, TraceParent};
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
    pub(crate) steps: SmallVec<[Progress; 2]>,
    /// It numbers the ids of their events.
    pub(crate) cancels_refused: u16,
    /// For people only: no decision reads it.
    pub(crate) history: History,
    pub(crate) inbox: Inbox,
    /// Kept past the end, for the commands of an incident.
    pub(crate) payload: Payload,
    /// No decision reads it either.
    pub(crate) trace: Option<Box<TraceParent>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Life {
    /// A cancel or an event has overtaken the start. There are no steps yet, and the version means nothing.
    Unstarted {
        expires_at: Timestamp,
    },
    Open,
    /// Its outcome is published.
    Ended {
        expires_at: Timestamp,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Direction {
    Forward,
    /// It would turn back, and the answer to a `block` will say whether it can.
    Halting(Setback),
    /// Past the point of no return.
    Committed,
    Backward(Setback),
    Abandoned(Box<Note>),
}

/// What turned a saga back. A `reason` is the sender's own, and may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Setback {
    Refused {
        step: u8,
        reason: Box<str>,
    },
    TimedOut {
        step: u8,
    },
    Cancelled {
        reason: Box<str>,
    },
    /// An outside event said no.
    Declined {
        step: u8,
        reason: Box<str>,
    },
    NoEvent {
        step: u8,
    },
    /// The step was undone out of turn, so its key can never be applied again.
    Spoiled {
        step: u8,
    },
    /// An operator found that the step was not applied.
    Resolved {
        step: u8,
    },
}

/// Where a saga is on its course.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Position {
    Unstarted,
    Doing(u8),
    Undoing(u8),
    Ended,
}

/// One of a definition's named states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Named {
    Doing(u8),
    Undoing(u8),
    /// The ending after this step's refusal.
    Refused(u8),
    Completed,
    Compensated,
    Abandoned,
}

/// How a saga stands, in words that are the same for every definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Compensating,
    /// It needs a person, or an answer that it has stopped asking for. An incident can park a saga that
    /// has ended, whose outcome and state then stay as they are.
    Parked,
    Completed,
    Compensated,
    Abandoned,
}

impl Status {
    pub const ALL: [Self; 6] = [
        Self::Running,
        Self::Compensating,
        Self::Parked,
        Self::Completed,
        Self::Compensated,
        Self::Abandoned,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Compensating => "compensating",
            Self::Parked => "parked",
            Self::Completed => "completed",
            Self::Compensated => "compensated",
            Self::Abandoned => "abandoned",
        }
    }
}

impl Saga {
    pub(crate) fn new(version: Version, life: Life, now: Timestamp) -> Self {
        Self {
            version,
            fingerprint: 0,
            life,
            direction: Direction::Forward,
            steps: SmallVec::new(),
            cancels_refused: 0,
            history: History::new(now),
            inbox: Inbox::default(),
            payload: Payload::default(),
            trace: None,
        }
    }

    /// When the saga next needs [`Input::Deadline`](crate::Input::Deadline). For a finished saga that is
    /// the end of its retention. Only one that is parked, queued, or abandoned with effects standing can
    /// have none.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.expires_at().or_else(|| self.steps.iter().filter_map(Progress::deadline).min())
    }

    pub fn status(&self) -> Status {
        match (self.life, &self.direction) {
            _ if self.is_parked() => Status::Parked,
            (_, Direction::Abandoned(_)) => Status::Abandoned,
            (Life::Open, Direction::Backward(_)) => Status::Compensating,
            (_, Direction::Backward(_)) => Status::Compensated,
            (Life::Ended { .. }, _) => Status::Completed,
            _ => Status::Running,
        }
    }

    /// Of the definition that the saga started with.
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn started_at(&self) -> Timestamp {
        self.history.started_at
    }

    /// The span of its start, if that was traced.
    pub fn trace(&self) -> Option<TraceParent> {
        self.trace.as_deref().copied()
    }

    pub fn set_trace(&mut self, trace: Option<TraceParent>) {
        self.trace = trace.map(Box::new);
    }

    /// False for what is kept of a cancel or an event that came before the start.
    pub fn has_started(&self) -> bool {
        !matches!(self.life, Life::Unstarted { .. })
    }

    /// Whether its outcome is published.
    pub fn has_ended(&self) -> bool {
        matches!(self.life, Life::Ended { .. })
    }

    /// Whether an effect may differ from what the saga's course says: a late success is not yet undone, an
    /// applied step was reported undone, or abandoning left something standing.
    pub fn has_incident(&self) -> bool {
        self.steps.iter().any(Progress::has_incident)
    }

    /// Whether the saga holds a place at a gate or is queued for one, so that a restore must
    /// [`recall`](crate::Machine::recall) it.
    pub fn is_gated(&self) -> bool {
        self.steps.iter().any(|step| step.place.is_some() || matches!(step.phase, Phase::Queued { .. }))
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.steps.iter().any(Progress::is_parked)
    }

    /// When the saga will be forgotten, if nothing keeps it.
    pub(crate) fn expires_at(&self) -> Option<Timestamp> {
        let (Life::Ended { expires_at } | Life::Unstarted { expires_at }) = self.life else { return None };
        let keeps = |step: &Progress| step.has_incident() || matches!(step.phase, Phase::Awaiting(_));
        (!self.steps.iter().any(keeps)).then_some(expires_at)
    }

    pub(crate) fn step(&self, step: u8) -> &Progress {
        &self.steps[usize::from(step)]
    }

    pub(crate) fn numbered(&self) -> impl Iterator<Item = (u8, &Progress)> {
        (0..).zip(&self.steps)
    }

    /// Every absolute time outside the history.
    pub(crate) fn times_mut(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let expiry = match &mut self.life {
            Life::Ended { expires_at } | Life::Unstarted { expires_at } => Some(expires_at),
            Life::Open => None,
        };
        expiry.into_iter().chain(self.steps.iter_mut().flat_map(Progress::times_mut))
    }

    pub(crate) fn position(&self) -> Position {
        match self.life {
            Life::Unstarted { .. } => return Position::Unstarted,
            Life::Ended { .. } => return Position::Ended,
            Life::Open => {}
        }
        // What goes on beside the saga's course names its state only if nothing else does.
        let busy = self.numbered().filter(|(_, progress)| progress.is_busy());
        match busy.min_by_key(|(_, progress)| (progress.incident.is_some(), progress.verdict().is_some())) {
            Some((step, progress)) if progress.errand() == Some(Errand::Undo) => Position::Undoing(step),
            Some((step, _)) => Position::Doing(step),
            None => Position::Doing(0),
        }
    }

    /// Which of its definition's states a position is, given where the saga is heading.
    pub(crate) fn named(&self, position: Position) -> Option<Named> {
        match position {
            Position::Unstarted => None,
            Position::Doing(step) => Some(Named::Doing(step)),
            Position::Undoing(step) => Some(Named::Undoing(step)),
            Position::Ended => Some(self.heading()),
        }
    }

    fn heading(&self) -> Named {
        match self.direction {
            Direction::Forward | Direction::Halting(_) | Direction::Committed => Named::Completed,
            Direction::Backward(Setback::Refused { step, .. } | Setback::Declined { step, .. }) => {
                Named::Refused(step)
            }
            Direction::Backward(_) => Named::Compensated,
            Direction::Abandoned(_) => Named::Abandoned,
        }
    }

    /// The ending that the saga has reached or is heading for.
    pub(crate) fn ending<'d>(&self, definition: &'d Definition) -> &'d Ending {
        self.heading().ending(definition)
    }
}

impl Named {
    pub(crate) fn state(self, definition: &Definition) -> Option<&str> {
        Some(match self {
            Self::Doing(step) => &definition.step(step).state,
            Self::Undoing(step) => &definition.step(step).undo()?.state,
            _ => &self.ending(definition).state,
        })
    }

    fn ending(self, definition: &Definition) -> &Ending {
        let outcome = &definition.outcome;
        match self {
            Self::Doing(_) | Self::Completed => &outcome.completed,
            Self::Refused(step) => definition.step(step).on_refusal.as_ref().unwrap_or(&outcome.compensated),
            Self::Undoing(_) | Self::Compensated => &outcome.compensated,
            Self::Abandoned => &outcome.abandoned,
        }
    }
}
