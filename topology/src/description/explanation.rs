//! Where a saga is, why it does not move, and what a person can do about it.

use super::{Awaited, Description, Narrator, StepState};
use crate::progress::{Phase, Progress};
use crate::saga::{Direction, Life};
use sagastream_proto::{Intent, Timestamp};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A saga at one moment, in whole sentences.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Explanation {
    /// What it waits for, or how it ended.
    pub situation: Vec<String>,
    /// What is wrong, and what a person can do.
    pub advice: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepPhase {
    NotSent,
    Skipped,
    Queued,
    Listening,
    Awaiting,
    Undoing,
    Applied,
    Refused,
    InDoubt,
    Undone,
    /// It is why the saga is parked.
    Stuck,
}

impl Narrator<'_> {
    pub(super) fn step_state(self, step: u8, progress: &Progress, is_skipped: bool) -> StepState {
        let phase = match (progress.phase, progress.verdict()) {
            _ if progress.is_parked() => StepPhase::Stuck,
            (Phase::Applied, _) | (_, Some(true)) => StepPhase::Applied,
            (Phase::Undone, _) | (_, Some(false)) => StepPhase::Undone,
            (Phase::NotSent, _) if is_skipped => StepPhase::Skipped,
            (Phase::NotSent, _) => StepPhase::NotSent,
            (Phase::Queued { .. }, _) => StepPhase::Queued,
            (Phase::Listening, _) => StepPhase::Listening,
            (Phase::Awaiting(wait), _) if wait.errand.intent() == Intent::Undo => StepPhase::Undoing,
            (Phase::Awaiting(_), _) => StepPhase::Awaiting,
            (Phase::Refused, _) => StepPhase::Refused,
            (Phase::InDoubt, _) => StepPhase::InDoubt,
            (Phase::Stuck(_), _) => StepPhase::Stuck,
        };
        let participant = self.definition.step(step).call.as_ref().map(|call| call.participant.clone());
        StepState { step: self.name(step).into(), participant, phase }
    }

    pub(super) fn explain(self, saga: &Description, now: Timestamp) -> Explanation {
        let mut situation = Vec::from_iter(self.course(saga, now));
        situation.extend(saga.waiting_for.iter().map(|awaited| self.awaited(awaited, now)));
        situation.extend(saga.waiting_for_events.iter().map(|awaited| {
            let (event, since) = (&awaited.event, clock(awaited.since, now));
            match awaited.deadline {
                Some(due) => {
                    format!("Waiting for the event {event} since {since}, times out {}.", until(due, now))
                }
                None => format!("Parked: waiting for the event {event} since {since}."),
            }
        }));
        situation.extend(saga.queued.iter().map(|queued| {
            let (command, participant, since) =
                (&queued.command, &queued.participant, clock(queued.since, now));
            format!(
                "{command} has been queued for {participant} since {since}: \
                 it is sent once {participant} has answered the commands ahead of it."
            )
        }));
        let incidents =
            saga.incidents.iter().map(|open| format!("Incident at `{}`: {}.", open.step, open.what));
        situation.extend(incidents);
        let problems = self.saga.numbered().filter_map(|(step, _)| self.problem(step));
        let mut advice: Vec<_> = problems.map(|problem| problem + ".").collect();
        advice.extend(self.remedy(saga));
        Explanation { situation, advice }
    }

    /// Nothing, for a saga that is simply going forward.
    fn course(self, saga: &Description, now: Timestamp) -> Option<String> {
        let state = saga.state.as_deref().unwrap_or_default();
        let reason = saga.reason.as_deref().map(|reason| reason.trim_end_matches('.'));
        Some(match (self.saga.life, &self.saga.direction) {
            (Life::Unstarted { expires_at }, _) => format!(
                "Not started: a cancel or an event came first, and is kept for the start until {}.",
                clock(expires_at, now)
            ),
            (Life::Ended { .. }, _) => {
                let at = self.ended_at().unwrap_or(saga.started_at);
                let ended = format!(
                    "Ended as {state} at {}, after {}",
                    clock(at, now),
                    span(at.since(saga.started_at))
                );
                reason.map_or_else(|| format!("{ended}."), |reason| format!("{ended}: {reason}."))
            }
            (_, Direction::Backward(_)) => format!("Turning back: {}.", reason?),
            (_, Direction::Halting(setback)) => {
                format!(
                    "About to turn back, unless the step under way is applied: {}.",
                    self.setback(setback)
                )
            }
            _ => return None,
        })
    }

    fn awaited(self, awaited: &Awaited, now: Timestamp) -> String {
        let Awaited { participant, intent, attempt, asked, deadline, .. } = awaited;
        let step = self.definition.step_named(&awaited.step).unwrap_or_default();
        let what = match intent {
            Intent::Do | Intent::Ask => format!("answer {}", self.command(step, Intent::Do)),
            Intent::Block | Intent::Undo => format!("answer {}", self.errand(step, *intent)),
            Intent::Settle => format!("record how `{}` was resolved", awaited.step),
        };
        let tries = match (intent, attempt) {
            (Intent::Ask, _) => format!(", asked {}", times(*asked)),
            (_, 1) => String::new(),
            _ => format!(", sent {}", times(*attempt)),
        };
        let waiting = format!("for {participant} to {what} since {}{tries}", clock(awaited.since, now));
        let Some(due) = deadline.map(|due| until(due, now)) else {
            return format!("Parked: waiting {waiting}.");
        };
        if tries.is_empty() {
            format!("Waiting {waiting}, times out {due}.")
        } else if *attempt < self.definition.call(step).attempts {
            format!("Waiting {waiting}, next try {due}.")
        } else {
            format!("Waiting {waiting}, parks {due}.")
        }
    }

    /// For the waits whose problem names none.
    fn remedy(self, saga: &Description) -> Option<String> {
        let is_silent = |awaited: &&Awaited| awaited.deadline.is_none() && awaited.intent != Intent::Settle;
        if let Some(Awaited { participant, step, .. }) = saga.waiting_for.iter().find(is_silent) {
            let or_abandon = if self.saga.has_ended() { "" } else { ", or abandon the saga" };
            return Some(format!(
                "Retry once {participant} can answer. \
                 If it never will, find out what became of `{step}` and resolve it{or_abandon}."
            ));
        }
        let missing = saga.waiting_for_events.iter().find(|awaited| awaited.deadline.is_none())?;
        Some(format!("Send {}, retry to wait anew, or resolve `{}` without it.", missing.event, missing.step))
    }
}

fn times(count: u16) -> String {
    if count == 1 { "once".into() } else { format!("{count} times") }
}

/// The time of day, with the date unless it is today's.
fn clock(at: Timestamp, now: Timestamp) -> String {
    let (at, now) = (at.to_string(), now.to_string());
    let (date, time) = (&at[..10], &at[11..19]);
    if now.starts_with(date) { format!("{time} UTC") } else { format!("{date} {time} UTC") }
}

fn until(due: Timestamp, now: Timestamp) -> String {
    let seconds = due.since(now).as_millis().div_ceil(1000) as u64;
    if seconds == 0 { "now".into() } else { format!("in {}", span(Duration::from_secs(seconds))) }
}

fn span(length: Duration) -> String {
    match length.as_secs() {
        0 => format!("{} ms", length.as_millis()),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
