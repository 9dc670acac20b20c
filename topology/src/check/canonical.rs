//! One form for all the states of a saga that behave alike. It is what makes the search finite, and the only
//! place where the checker writes to a saga.
//!
//! Time stands still and any deadline can be made due, which allows every order that real clocks could give.
//! The gates are either open or full, as the search chooses. The machine only ever compares a command's
//! number with the marks that it keeps, so commands are renumbered by their [`Age`].

use super::moves::{Cause, Move};
use super::participant::{Age, Command, Contact, Reply, Verb};
use super::script;
use crate::gates::Place;
use crate::history::History;
use crate::message_id::{CommandId, MessageId, MessageIds};
use crate::plan::Plan;
use crate::progress::{Errand, Obstacle, Phase, Progress, Timer, Wait};
use crate::saga::{Direction, Setback};
use crate::{Gates, Saga};
use sagastream_proto::Timestamp;
use sagastream_proto::protocol::Answer;
use smallvec::SmallVec;

pub(super) const LONG_AGO: Timestamp = Timestamp::from_millis(0);
const EARLIER: Timestamp = Timestamp::from_millis(1);
pub(super) const NOW: Timestamp = Timestamp::from_millis(1_000_000_000);
const LATER: Timestamp = Timestamp::from_millis(2_000_000_000);

fn number(age: Age) -> u16 {
    match age {
        Age::FormerKey => 1,
        Age::Outdated => 2,
        Age::Crossed => 3,
        Age::Current => 4,
    }
}

fn ids() -> MessageIds {
    MessageIds::new(xxhash_rust::xxh3::xxh3_64(script::APP.as_bytes()), script::SAGA_ID)
}

pub(super) fn command_id(step: u8, Command { verb, age }: Command) -> MessageId {
    ids().command(CommandId { step, intent: verb.intent(), attempt: number(age) })
}

pub(super) fn is_outcome(id: &str) -> bool {
    ids().event(0).as_str() == id
}

pub(super) fn step_and_number(id: &str) -> (u8, u16) {
    let command = ids().recognise(id).expect("the machine knows its own commands");
    (command.step, command.attempt)
}

/// Forgets what only people and the gates read, and renumbers the rest.
pub(super) fn normalise(saga: &mut Saga) {
    saga.history = History::new(NOW);
    saga.cancels_refused = 0;
    // So every request is taken as a new one. One that is known again is ignored, as if it were lost.
    saga.inbox.forget_requests();
    if let Direction::Backward(setback) = &mut saga.direction {
        *setback = Setback::Cancelled { reason: "".into() };
        saga.inbox.drop_events();
    }
    let may_undo_in_order = !saga.has_ended() && saga.direction != Direction::Committed;
    for progress in &mut saga.steps {
        if !may_undo_in_order {
            progress.rank = 0;
        }
        normalise_step(progress);
    }
    saga.times_mut().for_each(|time| *time = LATER);
}

fn normalise_step(progress: &mut Progress) {
    let unrenewed = |timer| if let Timer::Renewed(due) = timer { Timer::Running(due) } else { timer };
    progress.place = None;
    progress.patience = progress.patience.map(unrenewed);
    if progress.commands_sent > 0 {
        progress.commands_sent = number(Age::Current);
    }
    if progress.key.after > 0 {
        progress.key.after = number(Age::FormerKey);
    }
    match &mut progress.phase {
        Phase::Awaiting(Wait { attempt, after, timer, crossing, .. }) => {
            if let Timer::Parked(obstacle) = timer {
                (*attempt, *obstacle) = (1, Obstacle::Silence);
            }
            (*after, *timer) = (number(Age::Outdated), unrenewed(*timer));
            crossing.iter_mut().for_each(|crossing| crossing.after = number(Age::Crossed));
        }
        Phase::Queued { alerted, .. } => *alerted = true,
        _ => {}
    }
}

pub(super) fn make_due(saga: &mut Saga, step: u8) {
    saga.steps[usize::from(step)].times_mut().for_each(|time| *time = EARLIER);
}

pub(super) fn is_queued(progress: &Progress) -> bool {
    matches!(progress.phase, Phase::Queued { .. })
}

/// What a step that waits would have happen.
pub(super) fn hoped_for(step: u8, progress: &Progress) -> Option<Cause> {
    let (verb, answer) = match progress.phase {
        Phase::Listening => return Some(Cause::Event { step, refuses: false }),
        Phase::Queued { .. } => return Some(Cause::Admit { step }),
        _ => match progress.errand()? {
            Errand::Do => (Verb::Do, Answer::Success),
            Errand::Block => (Verb::Block, Answer::Blocked),
            Errand::Undo => (Verb::Undo, Answer::Undone),
            Errand::Ask | Errand::Settle { .. } => return None,
        },
    };
    Some(Cause::Reply { step, reply: Reply { to: Command { verb, age: Age::Current }, answer } })
}

/// The gates as a move finds them. An admission opens only its own step's.
pub(super) fn gates(plan: &Plan, Move { cause, is_crowded }: Move) -> Gates {
    let entrance = |step| plan.route(step).entrance;
    let open = if let Cause::Admit { step } = cause { Some(entrance(step).participant) } else { None };
    let mut gates = Gates::default();
    if is_crowded || open.is_some() {
        let calls = plan.all_steps().filter(|&step| plan.definition.step(step).call.is_some());
        for entrance in calls.map(entrance).filter(|entrance| Some(entrance.participant) != open) {
            let gate = gates.at(entrance);
            while gate.admits(None, NOW) {
                gate.take(Place::Overdue);
            }
        }
    }
    gates
}

/// Of each step before an input: its key's generation, and whether it awaits an answer.
pub(super) struct Marks(SmallVec<[(u16, bool); 32]>);

impl Marks {
    pub(super) fn of(saga: Option<&Saga>) -> Self {
        let steps = saga.iter().flat_map(|saga| &saga.steps);
        Self(steps.map(|progress| (progress.key.generation, progress.wait().is_some())).collect())
    }

    /// Adds the `commands` that the input led to, and how the marks that it moved age the earlier ones.
    pub(super) fn contacts(
        &self,
        saga: &Saga,
        commands: &[(u8, u16, Contact)],
        out: &mut impl Extend<(u8, Contact)>,
    ) {
        for (step, progress) in saga.numbered() {
            let (generation, was_awaiting) = self.0.get(usize::from(step)).copied().unwrap_or_default();
            let age = match progress.wait() {
                _ if progress.key.generation != generation => Some(Age::FormerKey),
                None => was_awaiting.then_some(Age::Outdated),
                Some(wait) if wait.after != number(Age::Outdated) => Some(Age::Outdated),
                Some(wait) => {
                    wait.crossing.filter(|mark| mark.after != number(Age::Crossed)).map(|_| Age::Crossed)
                }
            };
            out.extend(age.map(|age| (step, Contact::Aged(age))));
            for &(_, number, sent) in commands.iter().filter(|&&(of, ..)| of == step) {
                let is_outdated = progress.wait().is_none_or(|wait| number <= wait.after);
                out.extend(
                    [(step, sent)]
                        .into_iter()
                        .chain(is_outdated.then_some((step, Contact::Aged(Age::Outdated)))),
                );
            }
        }
    }
}
