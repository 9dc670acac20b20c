//! What happens when time runs out: for a command, an outside event, a place in the queue, or a finished
//! saga.
//!
//! A timeout is never taken for a failure. The step may have been applied, so it is undone, asked about, or
//! sent again.

use super::turn::{Context, Turn};
use crate::definition::Policy;
use crate::history::{Act, Event, Expected};
use crate::progress::{Errand, Obstacle, Phase, Timer, Wait};
use crate::saga::Setback;
use crate::{Applied, Effects, Rejection, Saga, Tally};
use sagastream_proto::Timestamp;

pub(super) fn apply(
    context: Context<'_, impl Effects>,
    slot: &mut Option<Saga>,
    resumed_at: Timestamp,
) -> Result<Applied, Rejection> {
    let now = context.now;
    let is_due = |deadline: Option<Timestamp>| deadline.is_some_and(|deadline| deadline <= now);
    let Some(saga) = slot.as_ref().filter(|saga| is_due(saga.deadline())) else {
        return Ok(Applied::Unchanged);
    };
    if saga.expires_at().is_some() {
        *slot = None;
        context.effects.tally(Tally::Expired);
        return Ok(Applied::Changed);
    }
    let (plan, saga) = context.started(slot)?;
    Turn::take(context, plan, saga, |turn| {
        loop {
            let due = turn.saga.numbered().find(|(_, progress)| is_due(progress.deadline()));
            let Some((step, &progress)) = due else { break };
            // The other side had no fair chance, and its message may be in its outbox. Only once, or a
            // processor that keeps restarting would never time anything out.
            let was_away = matches!(progress.timer(), Some(Timer::Running(due)) if due <= resumed_at);
            let event = match progress.phase {
                Phase::Awaiting(wait) => command_due(turn, step, wait, was_away),
                Phase::Queued { since, .. } => {
                    turn.enter(step, Phase::Queued { since, alerted: true });
                    turn.tally(Tally::QueuedLong);
                    Event::QueuedLong { step }
                }
                _ => event_due(turn, step, was_away),
            };
            turn.conclude(event);
        }
    });
    Ok(Applied::Changed)
}

fn command_due(turn: &mut Turn<'_, impl Effects>, step: u8, wait: Wait, was_away: bool) -> Event {
    let what = Expected::Reply(wait.errand.intent());
    if was_away {
        let timer = Timer::Renewed(turn.deadline(step, wait.errand, wait.attempt));
        turn.enter(step, Phase::Awaiting(Wait { timer, ..wait }));
        return Event::Renewed { step, what };
    }
    turn.tally(Tally::TimedOut);
    turn.mark_overdue(step);
    let call = turn.plan.definition.call(step);
    let has_choice = wait.errand == Errand::Do && turn.can_turn_back();
    match if has_choice { call.on_timeout } else { Policy::Retry } {
        Policy::Undo => turn.fail(step, Phase::InDoubt, Setback::TimedOut { step }),
        Policy::Ask => turn.send(step, Errand::Ask),
        Policy::Retry if wait.attempt < call.attempts => turn.resend(step, wait, wait.attempt + 1),
        Policy::Retry => {
            turn.enter(step, Phase::Awaiting(Wait { timer: Timer::Parked(Obstacle::Silence), ..wait }));
        }
    }
    Event::TimedOut { step, what }
}

fn event_due(turn: &mut Turn<'_, impl Effects>, step: u8, was_away: bool) -> Event {
    let what = Expected::Event;
    if was_away {
        turn.progress(step).patience = turn.event_deadline(step).map(Timer::Renewed);
        return Event::Renewed { step, what };
    }
    turn.tally(Tally::TimedOut);
    if turn.can_turn_back() {
        turn.fail(step, Phase::NotSent, Setback::NoEvent { step });
    } else {
        turn.progress(step).patience = Some(Timer::Parked(Obstacle::Silence));
        turn.acts.push(Act::Parked);
    }
    Event::TimedOut { step, what }
}
