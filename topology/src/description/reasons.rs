//! Why a saga turned back, is parked, has an incident or cannot be cancelled, and what a person can do.

use super::Narrator;
use crate::definition::Answer;
use crate::gates::LONG_QUEUE_WAIT;
use crate::history::Note;
use crate::plan::Plan;
use crate::progress::{Errand, Fact, Impasse, Incident, Obstacle, Phase, Timer, Wait};
use crate::saga::{Direction, Setback};
use crate::{Definition, Saga};
use sagastream_proto::Intent;

/// Why the saga turned back or was abandoned, if it was.
pub(crate) fn reason(saga: &Saga, definition: &Definition) -> Option<String> {
    let narrator = Narrator { saga, definition };
    match &saga.direction {
        Direction::Backward(setback) => Some(narrator.setback(setback)),
        Direction::Abandoned(note) => Some(narrator.abandonment(note)),
        _ => None,
    }
}

pub(crate) fn why_no_cancel(saga: &Saga, plan: &Plan) -> String {
    let pivot = plan.pivot.filter(|&pivot| saga.step(pivot).is_done());
    match (&saga.direction, pivot) {
        (Direction::Abandoned(_), _) => "the saga was abandoned".into(),
        _ if saga.has_ended() => "the saga has completed".into(),
        (_, Some(pivot)) => {
            format!(
                "the saga is past its point of no return: `{}` is applied",
                plan.definition.step(pivot).name
            )
        }
        _ => "the saga is past its point of no return".into(),
    }
}

fn with_reason(what: String, reason: &str) -> String {
    if reason.is_empty() { what } else { format!("{what}: {reason}") }
}

impl Narrator<'_> {
    pub(super) fn setback(self, setback: &Setback) -> String {
        match *setback {
            Setback::Refused { step, ref reason } => {
                let refusal = self.reply(step, Answer::Refusal);
                with_reason([self.participant(step), " answered ", refusal].concat(), reason)
            }
            Setback::TimedOut { step } => {
                format!(
                    "{} did not answer {} in time",
                    self.participant(step),
                    self.command(step, Intent::Do)
                )
            }
            Setback::Cancelled { ref reason } => with_reason("cancelled".into(), reason),
            Setback::Declined { step, ref reason } => {
                with_reason(format!("{} came", self.outside_event(step, true)), reason)
            }
            Setback::NoEvent { step } => {
                format!("the wait for {} timed out", self.outside_event(step, false))
            }
            Setback::Spoiled { step } => format!("`{}` was undone out of turn", self.name(step)),
            Setback::Resolved { step } => {
                format!("an operator found that `{}` was not applied", self.name(step))
            }
        }
    }

    fn abandonment(self, Note { author, reason }: &Note) -> String {
        let standing = self.saga.numbered().filter(|(_, step)| step.incident == Some(Incident::LeftStanding));
        let standing: Vec<_> = standing
            .map(|(step, progress)| {
                [self.name(step), if progress.phase == Phase::Applied { "" } else { " (in doubt)" }].concat()
            })
            .collect();
        let standing = if standing.is_empty() { "nothing".into() } else { standing.join(", ") };
        format!("{author} abandoned the saga ({reason}); left standing: {standing}")
    }

    pub(super) fn long_queue(self, step: u8) -> String {
        let (command, participant) = (self.command(step, Intent::Do), self.participant(step));
        let minutes = LONG_QUEUE_WAIT.as_secs() / 60;
        format!("{command} has been queued for over {minutes} minutes: {participant} is slow or away")
    }

    pub(super) fn incidents(self, step: u8) -> impl Iterator<Item = String> {
        let progress = self.saga.step(step);
        let own = progress.incident.map(|incident| {
            let (participant, success) = (self.participant(step), self.reply(step, Answer::Success));
            let command = self.command(step, Intent::Do);
            match incident {
                Incident::LateSuccess => format!("{participant} answered {success} when nothing awaited it"),
                Incident::Crossed => format!("{success} may be newer than its undo, which is being repeated"),
                Incident::Lost => format!(
                    "{participant} says that {command} is undone, which the saga never asked for: \
                     check that {participant} reads only committed commands"
                ),
                Incident::LeftStanding => format!(
                    "{command} {} applied at {participant}: {}\
                     resolve the step as applied to accept it, or as not applied once it is undone by hand",
                    if progress.phase == Phase::Applied { "is" } else { "may be" },
                    self.definition
                        .step(step)
                        .undo()
                        .map_or("", |_| "have it undone by a retry of this step, or ")
                ),
            }
        });
        own.into_iter().chain(self.surplus(step))
    }

    fn surplus(self, step: u8) -> Option<String> {
        self.saga.step(step).key.has(Fact::Surplus).then(|| {
            format!(
                "{} answered {} under an earlier key, so `{}` may be applied twice: \
                 see to that by hand, then resolve the step",
                self.participant(step),
                self.reply(step, Answer::Success),
                self.name(step)
            )
        })
    }

    pub(super) fn problems(self, step: u8) -> impl Iterator<Item = String> {
        self.problem(step).into_iter().chain(self.surplus(step))
    }

    /// Of the step's own phase.
    pub(super) fn problem(self, step: u8) -> Option<String> {
        let progress = self.saga.step(step);
        match progress.phase {
            Phase::Awaiting(wait @ Wait { timer: Timer::Parked(obstacle), .. }) => {
                Some(self.obstacle(step, wait, obstacle))
            }
            Phase::Listening if progress.deadline().is_none() => Some(format!(
                "{} has not come in time, and the saga cannot turn back; it goes on when the event comes",
                self.outside_event(step, false)
            )),
            Phase::Queued { alerted: true, .. } => Some(self.long_queue(step)),
            Phase::Stuck(impasse) => Some(self.impasse(step, impasse)),
            _ => None,
        }
    }

    fn obstacle(self, step: u8, Wait { errand, attempt, .. }: Wait, obstacle: Obstacle) -> String {
        let (participant, command) = (self.participant(step), self.errand(step, errand.intent()));
        match (obstacle, errand) {
            (Obstacle::Expired, _) => format!(
                "{participant} answered Expired to {command}: it cannot tell what became of the step, \
                 so find out and resolve `{}`",
                self.name(step)
            ),
            (Obstacle::Silence, Errand::Settle { .. }) => format!(
                "{participant} has not confirmed {command} by attempt {attempt}: \
                 retry, or resolve `{}` the same way again to stop telling it",
                self.name(step)
            ),
            (Obstacle::Silence, _) => format!(
                "{participant} has not settled {command} by attempt {attempt}; the saga goes on when it does"
            ),
        }
    }

    fn impasse(self, step: u8, impasse: Impasse) -> String {
        let what = match impasse {
            Impasse::Refused => {
                "was refused or not applied, and the saga cannot turn back: \
                 remove the cause and retry, or do it by hand and resolve it"
            }
            Impasse::Lost if self.saga.direction == Direction::Committed => {
                "was undone out of turn, and the saga cannot turn back: retry to apply it again, or resolve it"
            }
            Impasse::Lost => "was undone out of turn: find out why, then resolve it",
            Impasse::NoUndo => {
                "succeeded late and has no undo: reverse it by hand or accept it, then resolve it"
            }
            Impasse::Disputed => {
                "succeeded while it was being resolved as not applied: find out which is so, then resolve it"
            }
            Impasse::Oversized => {
                "is applied, but its result is too large to keep: resolve it as applied, with a smaller payload"
            }
        };
        format!("`{}` {what}", self.name(step))
    }
}
