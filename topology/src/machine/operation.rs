//! What an operator can do: retry, resolve a step, abandon.

use super::reply::given;
use super::turn::{Context, Turn, can_hold};
use crate::history::{Act, Event, Note, Operation};
use crate::plan::Plan;
use crate::progress::{Errand, Fact, Impasse, Incident, Phase, Progress};
use crate::saga::{Direction, Setback};
use crate::{Applied, Effects, Rejection, Saga, Tally};
use sagastream_proto::{Envelope, kinds};

pub(super) fn apply(
    context: Context<'_, impl Effects>,
    slot: &mut Option<Saga>,
    message: &Envelope<'_>,
) -> Result<Applied, Rejection> {
    let (plan, saga) = context.started(slot)?;
    let operation = read(plan, message)?;
    let note = Box::new(Note::of(message));
    if note.author.is_empty() || note.reason.is_empty() {
        return Err(Rejection::MissingField(if note.author.is_empty() { "author" } else { "reason" }));
    } else if saga.inbox.remembers(message) {
        return Ok(Applied::Unchanged);
    }
    check(plan, saga, operation, message)?;
    Turn::take(context, plan, saga, |turn| {
        turn.saga.inbox.remember(message);
        turn.tally(Tally::Operated);
        match operation {
            Operation::Retry { step: chosen } => {
                for step in plan.all_steps() {
                    if is_retried(plan, turn.saga, step, chosen) {
                        retry(turn, step);
                    }
                }
            }
            Operation::Resolve { step, applied } => resolve(turn, step, applied, message),
            Operation::Abandon => abandon(turn, note.clone()),
        }
        turn.conclude(Event::Operated { operation, note });
    });
    Ok(Applied::Changed)
}

fn read(plan: &Plan, message: &Envelope<'_>) -> Result<Operation, Rejection> {
    let find = |name: &str| {
        plan.definition.step_named(name).ok_or_else(|| {
            let known: Vec<_> = plan.definition.steps.iter().map(|step| &*step.name).collect();
            Rejection::UnknownStep { known: known.join(", ") }
        })
    };
    let step = given(message.step.as_deref()).map(find);
    match &*message.kind {
        kinds::RETRY_SAGA => Ok(Operation::Retry { step: step.transpose()? }),
        kinds::RESOLVE_STEP => Ok(Operation::Resolve {
            step: step.ok_or(Rejection::MissingField("step"))??,
            applied: message.applied.ok_or(Rejection::MissingField("applied"))?,
        }),
        kinds::ABANDON_SAGA => Ok(Operation::Abandon),
        other => Err(Rejection::UnknownOperation(other.into())),
    }
}

fn check(plan: &Plan, saga: &Saga, operation: Operation, message: &Envelope<'_>) -> Result<(), Rejection> {
    match operation {
        Operation::Retry { step: chosen }
            if !plan.all_steps().any(|step| is_retried(plan, saga, step, chosen)) =>
        {
            Err(Rejection::NothingToRetry)
        }
        Operation::Resolve { step, .. } if !is_in_question(saga.step(step)) => {
            Err(Rejection::NothingToResolve(plan.definition.step(step).name.clone()))
        }
        Operation::Resolve { step, applied: true }
            if plan.step(step).is_quoted && !can_hold(saga, message) =>
        {
            Err(Rejection::NoRoom { kind: message.kind.to_string() })
        }
        Operation::Abandon if saga.has_ended() => Err(Rejection::AlreadyEnded),
        _ => Ok(()),
    }
}

fn is_in_question(progress: &Progress) -> bool {
    progress.has_incident() || (progress.is_busy() && !matches!(progress.phase, Phase::Queued { .. }))
}

fn is_retried(plan: &Plan, saga: &Saga, step: u8, chosen: Option<u8>) -> bool {
    let progress = saga.step(step);
    let can_retry = match progress.phase {
        Phase::Awaiting(_) => true,
        Phase::Listening => progress.deadline().is_none(),
        Phase::Stuck(Impasse::Refused | Impasse::Lost) => saga.direction == Direction::Committed,
        // Only by name: undoing some of what an abandoned saga left can be worse than undoing none.
        Phase::Applied | Phase::InDoubt => {
            chosen.is_some() && progress.incident.is_some() && plan.definition.step(step).undo().is_some()
        }
        _ => false,
    };
    can_retry && chosen.is_none_or(|chosen| chosen == step)
}

fn retry(turn: &mut Turn<'_, impl Effects>, step: u8) {
    match turn.progress(step).phase {
        // What became of the step is unknown, so its key stays.
        Phase::Awaiting(wait) => turn.resend(step, wait, 1),
        Phase::Listening => turn.begin_listening(step),
        Phase::Stuck(_) => {
            turn.progress(step).use_fresh_key();
            if turn.saga.has_ended() { turn.send(step, Errand::Do) } else { turn.enter(step, Phase::NotSent) }
        }
        _ => turn.send(step, Errand::Undo),
    }
}

/// The saga takes the operator's word at once, since the participant may be gone for good. The `settle` is
/// resent beside the saga's course until it is confirmed, or the operator says the same again.
fn resolve(turn: &mut Turn<'_, impl Effects>, step: u8, applied: bool, message: &Envelope<'_>) {
    let progress = *turn.progress(step);
    if progress.key.has(Fact::Surplus) {
        // That effect is under an earlier key, and says nothing of the row under this one.
        turn.progress(step).key.set(Fact::Surplus, false);
        turn.acts.push(Act::Closed(step));
        return turn.tally(Tally::IncidentClosed);
    }
    if applied {
        if !message.payload.is_empty() && *message.payload != *b"{}" {
            turn.keep_result(step, message);
        }
        turn.succeed(step);
    } else {
        turn.close_incident(step);
        turn.enter(step, Phase::Undone);
        if !turn.plan.skips(step, &turn.saga.payload) {
            turn.halt(Setback::Resolved { step });
        }
    }
    let has_insisted = progress.verdict() == Some(applied) && progress.is_parked();
    if turn.rules(step).has_effect() && !has_insisted {
        turn.send(step, Errand::Settle { applied });
    }
}

fn abandon(turn: &mut Turn<'_, impl Effects>, note: Box<Note>) {
    turn.saga.direction = Direction::Abandoned(note);
    // Before the steps, so that none of them keeps its place at a gate.
    turn.begin_retention();
    for step in turn.plan.all_steps() {
        let progress = *turn.progress(step);
        let phase = match progress.phase {
            _ if progress.verdict() == Some(false) => continue,
            _ if progress.is_done() => Phase::Applied,
            Phase::Listening | Phase::Queued { .. } => Phase::NotSent,
            Phase::Awaiting(_) => Phase::InDoubt,
            Phase::Stuck(Impasse::Refused | Impasse::Lost) => Phase::Undone,
            Phase::Stuck(_) => Phase::Applied,
            phase => phase,
        };
        turn.enter(step, phase);
        turn.close_incident(step);
        if matches!(phase, Phase::Applied | Phase::InDoubt) && turn.rules(step).has_effect() {
            turn.open_incident(step, Incident::LeftStanding);
        }
    }
    turn.end(Tally::Abandoned);
}
