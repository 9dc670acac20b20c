//! What happens when time runs out: for a command, and for a finished saga.
//!
//! A timeout is never taken for a failure. The step may have been applied, so it is either undone or asked
//! for again.

use super::turn::{Context, Turn};
use crate::definition::Policy;
use crate::history::{Event, Sequel};
use crate::saga::{Direction, Life, Obstacle, Phase, Setback, Timer, Wait};
use crate::{Applied, Effects, Saga, Status, Tally};
use sagastream_proto::{Intent, Timestamp};
use std::time::Duration;

/// How often a saga looks for its definition, when that is not loaded.
const STRANDED_INTERVAL: Duration = Duration::from_mins(1);

pub(super) fn apply(
    context: Context<'_, impl Effects>,
    slot: &mut Option<Saga>,
    resumed_at: Timestamp,
) -> Applied {
    let now = context.now;
    let is_due = |deadline: Option<Timestamp>| deadline.is_some_and(|deadline| deadline <= now);
    let Some(saga) = slot.as_mut().filter(|saga| is_due(saga.deadline())) else { return Applied::Unchanged };
    if let Life::Ended { .. } = saga.life {
        *slot = None;
        context.effects.tally(Tally::Expired);
    } else if let Some(plan) = context.machine.plan(saga.version) {
        Turn::take(context, plan, saga, |turn| {
            for step in (0..).take(plan.routes.len()) {
                if let Phase::Awaiting(wait) = turn.progress(step).phase
                    && is_due(wait.timer.deadline())
                {
                    let then = time_out(turn, step, wait, resumed_at);
                    turn.conclude(Event::TimedOut { step, intent: wait.intent, then });
                }
            }
        });
    } else {
        // Any other version could take its steps for different ones.
        if saga.status() != Status::Parked {
            context.effects.tally(Tally::Parked);
        }
        saga.life = Life::Stranded { look_again_at: now + STRANDED_INTERVAL };
    }
    Applied::Changed
}

fn time_out(turn: &mut Turn<'_, impl Effects>, step: u8, wait: Wait, resumed_at: Timestamp) -> Sequel {
    // The participant had no fair chance, and its reply may be in its outbox. Only once, or a processor
    // that keeps restarting would never time anything out.
    if matches!(wait.timer, Timer::Running(deadline) if deadline <= resumed_at) {
        let timer = Timer::Renewed(turn.deadline(step, wait.intent, wait.attempt));
        turn.progress(step).phase = Phase::Awaiting(Wait { timer, ..wait });
        return Sequel::Renewed;
    }
    turn.tally(Tally::TimedOut);
    let rules = turn.plan.definition.call(step);
    let policy = if wait.intent == Intent::Do { rules.on_timeout } else { Policy::Retry };
    match policy {
        Policy::Undo => {
            turn.progress(step).phase = Phase::InDoubt;
            turn.saga.direction = Direction::Backward(Setback::TimedOut { step });
            Sequel::TurnedBack
        }
        Policy::Retry | Policy::Ask if wait.attempt < rules.attempts => {
            turn.send(step, wait.intent, wait.attempt + 1);
            Sequel::Resent
        }
        Policy::Retry | Policy::Ask => {
            turn.progress(step).phase =
                Phase::Awaiting(Wait { timer: Timer::Parked(Obstacle::Silence), ..wait });
            Sequel::Parked
        }
    }
}
