//! The classes by which sagas are counted and listed, and their names.

use crate::progress::{Fact, Impasse, Incident, Obstacle, Phase, Progress, Timer, Wait};
use crate::saga::Named;
use crate::{Definition, Saga, Status, Version, gates::Place};
use serde::{Deserialize, Serialize};

/// What a saga has in common with those that stand as it does. Its number is stored, in index rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub version: Version,
    pub status: Status,
    named: Named,
    /// The most pressing of its steps' causes.
    concern: Option<(Cause, u8)>,
}

/// Why a step is not over, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// An effect differs from what the saga believes, and no command would mend that.
    Incident,
    /// It was refused, and the saga cannot turn back.
    Refused,
    /// Its participant no longer knows what became of it.
    Expired,
    /// Its result is too large to keep.
    Oversized,
    /// Every attempt has timed out, or its event has not come and the saga cannot turn back.
    Silence,
    /// The saga was abandoned with its effect standing.
    LeftStanding,
    QueuedLong,
    /// An effect that nothing awaited is being undone.
    Repairing,
    /// It has timed out, and is still being tried.
    Overdue,
    Queued,
    /// For an outside event.
    Listening,
    /// For a reply, in time.
    Waiting,
}

/// A [`Standing`] in the words of its definition.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Label {
    pub saga: String,
    pub version: String,
    pub status: Status,
    pub state: String,
    pub step: Option<String>,
    pub participant: Option<String>,
    pub cause: Option<Cause>,
    /// The cause, as a sentence that holds for the whole class.
    pub what: Option<String>,
    pub needs_person: bool,
}

/// A cause's place here is stored, so a new one goes last. Likewise for [`Status::ALL`].
const CAUSES: [(Cause, &str); 12] = [
    (Cause::Incident, "incident"),
    (Cause::Refused, "refused"),
    (Cause::Expired, "expired"),
    (Cause::Oversized, "oversized"),
    (Cause::Silence, "silence"),
    (Cause::LeftStanding, "left_standing"),
    (Cause::QueuedLong, "queued_long"),
    (Cause::Repairing, "repairing"),
    (Cause::Overdue, "overdue"),
    (Cause::Queued, "queued"),
    (Cause::Listening, "listening"),
    (Cause::Waiting, "waiting"),
];

impl Cause {
    pub fn all() -> impl Iterator<Item = Self> {
        CAUSES.into_iter().map(|(cause, _)| cause)
    }

    pub fn name(self) -> &'static str {
        CAUSES[self.code()].1
    }

    pub fn needs_person(self) -> bool {
        self <= Self::QueuedLong
    }

    fn code(self) -> usize {
        Self::all().take_while(|&other| other != self).count()
    }

    fn of(step: &Progress) -> Option<Self> {
        Some(match step.phase {
            _ if step.key.has(Fact::Surplus) => Self::Incident,
            Phase::Stuck(Impasse::Refused) => Self::Refused,
            Phase::Stuck(Impasse::Oversized) => Self::Oversized,
            Phase::Stuck(_) => Self::Incident,
            _ if step.timer() == Some(Timer::Parked(Obstacle::Expired)) => Self::Expired,
            _ if step.is_parked() => Self::Silence,
            _ if step.incident == Some(Incident::LeftStanding) => Self::LeftStanding,
            _ if step.incident.is_some() => Self::Repairing,
            Phase::Queued { alerted: true, .. } => Self::QueuedLong,
            Phase::Queued { .. } => Self::Queued,
            Phase::Listening => Self::Listening,
            Phase::Awaiting(Wait { attempt: 1, .. }) if step.place != Some(Place::Overdue) => Self::Waiting,
            Phase::Awaiting(_) => Self::Overdue,
            _ => return None,
        })
    }

    /// `awaited` is the step's participant, or else its event.
    fn sentence(self, step: &str, awaited: &str) -> String {
        match self {
            Self::Incident => format!("The effect of {step} may differ from what the saga believes"),
            Self::Refused => format!("{step} was refused or not applied, past the point of no return"),
            Self::Expired => format!("{awaited} no longer knows what became of {step}"),
            Self::Oversized => format!("The result of {step} is too large to keep"),
            Self::Silence => {
                format!("{step} has stopped waiting for {awaited}, and goes on if it is heard from")
            }
            Self::LeftStanding => format!("Abandoned, with {step} left standing at {awaited}"),
            Self::QueuedLong => format!("Long queued for {awaited}, which is slow or away"),
            Self::Repairing => format!("An unexpected effect of {step} is being undone at {awaited}"),
            Self::Overdue => format!("{awaited} has not answered in time, and is being asked again"),
            Self::Queued => format!("Queued until {awaited} has room"),
            Self::Listening => format!("Waiting for the event of {step}"),
            Self::Waiting => format!("Waiting for {awaited} to answer"),
        }
    }
}

impl Saga {
    /// `None` before its start.
    pub fn standing(&self) -> Option<Standing> {
        let concern = self.numbered().filter_map(|(step, progress)| Some((Cause::of(progress)?, step))).min();
        let named = self.named(self.position())?;
        Some(Standing { version: self.version, status: self.status(), named, concern })
    }
}

impl Standing {
    /// Whether nothing more is expected of the saga.
    pub fn is_over(self) -> bool {
        self.concern.is_none() && !matches!(self.status, Status::Running | Status::Compensating)
    }

    /// With the cause of `step`, if one is given that has any. Also gives the step that it is then about.
    pub(crate) fn about(self, saga: &Saga, step: Option<u8>) -> (Self, Option<u8>) {
        let concern = step.and_then(|step| Some((Cause::of(saga.step(step))?, step))).or(self.concern);
        (Self { concern, ..self }, concern.map(|(_, step)| step))
    }

    pub(crate) fn label(self, definition: &Definition) -> Label {
        let cause = self.concern.map(|(cause, _)| cause);
        let step = self.concern.map(|(_, step)| definition.step(step));
        let participant = step.and_then(|step| Some(step.call.as_ref()?.participant.clone()));
        let event = step.and_then(|step| Some(step.wait.as_ref()?.event.as_str()));
        let awaited = participant.as_deref().or(event).unwrap_or_default();
        Label {
            saga: definition.name.clone(),
            version: self.version.to_string(),
            status: self.status,
            state: self.named.state(definition).unwrap_or_default().into(),
            step: step.map(|step| step.name.clone()),
            what: cause.zip(step).map(|(cause, step)| cause.sentence(&step.name, awaited)),
            needs_person: cause.is_some_and(Cause::needs_person),
            participant,
            cause,
        }
    }

    pub fn to_number(self) -> u128 {
        let status = Status::ALL.iter().take_while(|&&other| other != self.status).count() as u8;
        let [kind, named_step] = match self.named {
            Named::Doing(step) => [0, step],
            Named::Undoing(step) => [1, step],
            Named::Refused(step) => [2, step],
            Named::Completed => [3, 0],
            Named::Compensated => [4, 0],
            Named::Abandoned => [5, 0],
        };
        let [cause, step] = self.concern.map_or([0, 0], |(cause, step)| [cause.code() as u8 + 1, step]);
        let rest = u64::from_be_bytes([0, 0, 0, status, kind, named_step, cause, step]);
        u128::from(self.version.0) << u64::BITS | u128::from(rest)
    }

    pub fn from_number(number: u128) -> Option<Self> {
        let [.., status, kind, named_step, cause, step] = number.to_be_bytes();
        let (doing, undoing, refused) =
            (Named::Doing(named_step), Named::Undoing(named_step), Named::Refused(named_step));
        let kinds = [doing, undoing, refused, Named::Completed, Named::Compensated, Named::Abandoned];
        Some(Self {
            version: Version((number >> u64::BITS) as u64),
            status: *Status::ALL.get(usize::from(status))?,
            named: *kinds.get(usize::from(kind))?,
            concern: match cause.checked_sub(1) {
                Some(code) => Some((Cause::all().nth(code.into())?, step)),
                None => None,
            },
        })
    }
}
