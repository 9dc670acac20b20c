//! How a step's `do` passes its participant's gate: at once, or after a wait in the queue.

use super::turn::{Context, Turn};
use crate::gates::Place;
use crate::history::{Act, Event};
use crate::plan::Plan;
use crate::progress::{Errand, Phase};
use crate::{Applied, Effects, Gates, Saga, Tally};

pub(super) fn apply(context: Context<'_, impl Effects>, slot: &mut Option<Saga>) -> Applied {
    let Ok((plan, saga)) = context.started(slot) else { return Applied::Unchanged };
    let (saga_id, now) = (context.saga_id, context.now);
    let mut applied = Applied::Unchanged;
    Turn::take(context, plan, saga, |turn| {
        for step in plan.all_steps() {
            let Phase::Queued { since, .. } = turn.progress(step).phase else { continue };
            if turn.gate(step).admits(Some(since), now) {
                turn.pass_gate(step);
                turn.conclude(Event::Admitted { step });
                applied = Applied::Changed;
            } else {
                // It may be this step's ticket that was called.
                turn.gate(step).enqueue(since, saga_id, step);
            }
        }
    });
    applied
}

pub(super) fn recall(plan: &Plan, gates: &mut Gates, saga_id: &str, saga: &Saga) {
    for (step, progress) in saga.numbered() {
        if let Some(place) = progress.place {
            gates.at(plan.route(step).entrance).take(place);
        } else if let Phase::Queued { since, .. } = progress.phase {
            gates.at(plan.route(step).entrance).enqueue(since, saga_id, step);
        }
    }
}

impl<E: Effects> Turn<'_, E> {
    pub(super) fn send_or_queue(&mut self, step: u8) {
        let now = self.context.now;
        if self.gate(step).admits(None, now) {
            self.pass_gate(step);
        } else {
            self.enter(step, Phase::Queued { since: now, alerted: false });
            self.acts.push(Act::Queued(step));
            self.tally(Tally::Queued);
        }
    }

    fn pass_gate(&mut self, step: u8) {
        self.gate(step).take(Place::InTime);
        self.progress(step).place = Some(Place::InTime);
        self.send(step, Errand::Do);
    }
}
