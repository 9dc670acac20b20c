//! What must never happen.

use super::canonical;
use super::participant::{Participant, Surprise};
use crate::definition::Step;
use crate::{Definition, Saga, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// A step is not as the saga says.
    Step {
        step: u8,
        flaw: Flaw,
    },
    /// The saga is open, and neither has a deadline, nor is queued, nor is parked.
    Stuck,
    /// A step's deadlines follow each other without end, and nobody is told.
    Endless {
        step: u8,
    },
    ParkedInSilence,
    /// The saga has ended and has published no outcome.
    Unannounced,
    SecondOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// The saga has published that it completed, and the step is not applied.
    Missing,
    /// The saga has published that it completed, and the step's event never came.
    Unprompted,
    /// The saga has published that it is compensated, and the effect stands.
    Standing,
    /// The saga has heard of a late success, and is neither undoing it nor parked.
    Overlooked,
    /// The step has been sent under a second key, while the first may be applied.
    Repeated,
}

/// What the world can see of a saga.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Standing {
    pub published: Option<Status>,
    /// The saga has ended, and has nothing more to do.
    pub is_at_rest: bool,
    /// A bit for each optional step whose input the start left out.
    pub skipped: u32,
}

const FLAWS: [Flaw; 5] = [Flaw::Missing, Flaw::Unprompted, Flaw::Standing, Flaw::Overlooked, Flaw::Repeated];

impl Flaw {
    /// Whether `participant` is as this flaw needs it.
    pub(super) fn shows_in(self, step: &Step, participant: &Participant) -> bool {
        match self {
            Self::Missing => step.call.is_some() && !participant.effect_stands(),
            Self::Unprompted => step.wait.is_some() && !participant.prompted,
            Self::Standing => {
                step.has_effect() && participant.effect_stands() && participant.surprise == Surprise::None
            }
            Self::Overlooked => step.has_effect() && participant.surprise == Surprise::Heard,
            Self::Repeated => step.has_effect() && participant.orphaned,
        }
    }

    fn matters(self, step: u8, standing: Standing) -> bool {
        let is_compensated = standing.published == Some(Status::Compensated);
        match self {
            Self::Missing | Self::Unprompted => {
                standing.published == Some(Status::Completed) && standing.skipped & 1 << step == 0
            }
            Self::Standing => is_compensated,
            Self::Overlooked => is_compensated && standing.is_at_rest,
            Self::Repeated => true,
        }
    }
}

/// What shows in the saga alone, once it has published so many `outcomes`.
pub(super) fn of_saga(saga: &Saga, outcomes: usize, is_parked_in_silence: bool) -> Option<Fault> {
    let is_seen = saga.deadline().is_some()
        || saga.steps.iter().any(canonical::is_queued)
        || matches!(saga.status(), Status::Parked | Status::Abandoned);
    match outcomes {
        0 if saga.has_ended() => Some(Fault::Unannounced),
        2.. => Some(Fault::SecondOutcome),
        _ if is_parked_in_silence => Some(Fault::ParkedInSilence),
        _ => (!is_seen).then_some(Fault::Stuck),
    }
}

/// `participants` gives, for each step, every way that its participant may stand.
pub(super) fn of_steps<'a>(
    definition: &Definition,
    standing: Standing,
    participants: impl Iterator<Item = &'a [Participant]>,
) -> Option<Fault> {
    participants.zip(0..).find_map(|(possibilities, step)| {
        let shows = |flaw: Flaw| possibilities.iter().any(|one| flaw.shows_in(definition.step(step), one));
        let flaw = FLAWS.into_iter().find(|&flaw| flaw.matters(step, standing) && shows(flaw))?;
        Some(Fault::Step { step, flaw })
    })
}
