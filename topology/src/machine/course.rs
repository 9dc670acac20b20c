//! What a saga does next. This reads only the direction and the steps' progress, so it is right after any
//! input, and does nothing when run again.

use super::turn::Turn;
use crate::definition::Kind;
use crate::history::Act;
use crate::progress::{Errand, Impasse, Phase, Progress};
use crate::saga::{Direction, Life, Setback};
use crate::{Effects, Tally};

impl<E: Effects> Turn<'_, E> {
    pub(super) fn advance(&mut self) {
        if self.saga.life == Life::Open && self.is_heading_forward() {
            self.go_forward();
        }
        if self.saga.life == Life::Open && matches!(self.saga.direction, Direction::Backward(_)) {
            self.go_back();
        }
    }

    fn is_heading_forward(&self) -> bool {
        matches!(self.saga.direction, Direction::Forward | Direction::Committed)
    }

    fn is_outstanding(&self, step: u8) -> bool {
        !self.saga.step(step).is_done() && !self.plan.skips(step, &self.saga.payload)
    }

    fn go_forward(&mut self) {
        for stage in &self.plan.stages {
            for step in stage.clone() {
                if self.is_outstanding(step) && self.is_heading_forward() {
                    self.pursue(step);
                }
            }
            if stage.clone().any(|step| self.is_outstanding(step)) {
                return;
            }
        }
        self.saga.direction = Direction::Committed;
        self.end(Tally::Completed);
    }

    fn pursue(&mut self, step: u8) {
        if self.rules(step).kind == Kind::Retriable {
            self.saga.direction = Direction::Committed;
        }
        let progress = self.saga.step(step);
        let is_being_undone =
            matches!(progress.errand(), Some(Errand::Undo | Errand::Settle { applied: false }));
        match progress.phase {
            Phase::NotSent => self.begin(step),
            Phase::Listening => self.use_event(step),
            // It succeeded before it was sent. Now it is wanted, and its `do` will have the same answer.
            Phase::Stuck(Impasse::NoUndo) => {
                self.close_incident(step);
                self.begin(step);
            }
            phase @ (Phase::Undone | Phase::Refused) => self.fail(step, phase, Setback::Spoiled { step }),
            _ if is_being_undone => self.turn_back(Setback::Spoiled { step }),
            _ => {}
        }
    }

    fn begin(&mut self, step: u8) {
        if self.rules(step).wait.is_some() {
            self.begin_listening(step);
        } else {
            self.send_or_queue(step);
        }
    }

    fn go_back(&mut self) {
        for step in self.plan.all_steps() {
            self.give_up(step);
        }
        let on_course = || self.saga.numbered().filter(|(_, progress)| progress.incident.is_none());
        let holds_up = |progress: &Progress| progress.wait().is_some() && progress.verdict() != Some(false);
        if on_course().any(|(_, progress)| holds_up(progress)) {
            return;
        }
        let to_undo = on_course().filter(|&(step, progress)| {
            matches!(progress.phase, Phase::Applied | Phase::InDoubt) && self.rules(step).undo().is_some()
        });
        match to_undo.max_by_key(|(_, progress)| progress.rank) {
            Some((step, _)) => self.send(step, Errand::Undo),
            None => self.end(Tally::Compensated),
        }
    }

    /// Stops working toward the step's effect.
    fn give_up(&mut self, step: u8) {
        let (rules, progress) = (self.rules(step), self.saga.step(step));
        match progress.phase {
            Phase::Listening | Phase::Queued { .. } => self.enter(step, Phase::NotSent),
            Phase::Stuck(Impasse::Oversized) => self.enter(step, Phase::Applied),
            _ if !progress.is_in_flight() => {}
            _ if !rules.has_effect() => self.enter(step, Phase::InDoubt),
            _ if progress.errand() == Some(Errand::Block) => {}
            _ if rules.undo().is_some() => self.enter(step, Phase::InDoubt),
            _ => self.send(step, Errand::Block),
        }
    }

    pub(super) fn end(&mut self, tally: Tally) {
        self.begin_retention();
        self.saga.inbox.drop_events();
        self.publish_outcome();
        self.acts.push(Act::Published);
        self.tally(tally);
        self.time(None, self.saga.started_at());
    }
}
