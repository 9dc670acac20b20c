//! What a cancel does: before the start, before the pivot, during it and after it.

use super::start;
use super::turn::{Context, Turn};
use crate::history::{Acts, Event, cut_reason};
use crate::progress::Errand;
use crate::saga::{Direction, Position, Setback};
use crate::{Applied, Effects, Rejection, Saga, Tally};
use sagastream_proto::Envelope;

pub(super) fn apply(
    context: Context<'_, impl Effects>,
    slot: &mut Option<Saga>,
    cancel: &Envelope<'_>,
) -> Result<Applied, Rejection> {
    let setback = Setback::Cancelled { reason: cut_reason(cancel) };
    if !slot.as_ref().is_some_and(Saga::has_started) {
        let saga = start::await_start(&context, slot, cancel)?;
        if saga.direction != Direction::Forward {
            return Ok(Applied::Unchanged);
        }
        saga.direction = Direction::Backward(setback);
        saga.history.push(context.now, Event::Cancelled, Acts::new(), Position::Unstarted);
        context.effects.tally(Tally::Cancelled);
        return Ok(Applied::Changed);
    }
    let (plan, saga) = context.started(slot)?;
    Turn::take(context, plan, saga, |turn| {
        match turn.saga.direction {
            _ if turn.saga.inbox.remembers(cancel) => return turn.conclude(Event::CancelIgnored),
            Direction::Backward(_) | Direction::Halting(Setback::Cancelled { .. }) => {
                return turn.conclude(Event::CancelIgnored);
            }
            Direction::Forward | Direction::Halting(_) => {
                turn.tally(Tally::Cancelled);
                turn.halt(setback);
            }
            Direction::Committed | Direction::Abandoned(_) => turn.refuse_cancel(),
        }
        turn.saga.inbox.remember(cancel);
        turn.conclude(Event::Cancelled);
    });
    Ok(Applied::Changed)
}

impl<E: Effects> Turn<'_, E> {
    /// Turns back, unless the pivot is in flight: then it is blocked, and the answer decides.
    pub(super) fn halt(&mut self, setback: Setback) {
        let pivot = self.plan.pivot.filter(|&pivot| self.saga.step(pivot).is_in_flight());
        let Some(pivot) = pivot.filter(|_| self.can_turn_back()) else { return self.turn_back(setback) };
        // A cancel is owed an answer if the pivot turns out to be applied.
        if !matches!(self.saga.direction, Direction::Halting(Setback::Cancelled { .. })) {
            self.saga.direction = Direction::Halting(setback);
        }
        if self.progress(pivot).errand() != Some(Errand::Block) {
            self.send(pivot, Errand::Block);
        }
    }
}
