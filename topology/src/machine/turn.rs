//! One input at work on a saga, and the changes of phase and direction that all inputs share.

use crate::definition::Step;
use crate::gates::{Gate, Place};
use crate::history::{Act, Acts, Event};
use crate::inbox::{self, Body};
use crate::message_id::MessageIds;
use crate::payload::MAX_HELD_BYTES;
use crate::plan::Plan;
use crate::progress::{Fact, Impasse, Incident, Phase, Progress, Timer, Wait};
use crate::saga::{Direction, Life, Setback};
use crate::{Effects, Gates, Input, Machine, Rejection, Saga, Tally};
use sagastream_proto::{Envelope, Timestamp};

/// What surrounds one input.
pub(super) struct Context<'a, E> {
    pub machine: &'a Machine,
    pub gates: &'a mut Gates,
    pub saga_id: &'a str,
    pub input: Input<'a>,
    pub now: Timestamp,
    pub effects: &'a mut E,
}

impl<'a, E> Context<'a, E> {
    pub(super) fn ids(&self) -> MessageIds {
        MessageIds::new(self.machine.app_hash, self.saga_id)
    }

    /// The saga, if it has started, and its definition.
    pub(super) fn started<'s>(
        &self,
        slot: &'s mut Option<Saga>,
    ) -> Result<(&'a Plan, &'s mut Saga), Rejection> {
        let saga = slot.as_mut().filter(|saga| saga.has_started()).ok_or(Rejection::UnknownSaga)?;
        Ok((self.machine.plan(saga.version).ok_or(Rejection::UnknownVersion(saga.version))?, saga))
    }
}

/// Whether the saga can keep this payload too, and still fit in a record.
pub(super) fn can_hold(saga: &Saga, message: &Envelope<'_>) -> bool {
    saga.payload.len() + saga.inbox.weight() + inbox::weight(&message.payload) <= MAX_HELD_BYTES
}

/// One accepted input. Nothing in a turn can fail.
pub(super) struct Turn<'a, E> {
    pub context: Context<'a, E>,
    pub plan: &'a Plan,
    pub saga: &'a mut Saga,
    /// Since the last entry in the history.
    pub acts: Acts,
}

impl<'a, E: Effects> Turn<'a, E> {
    /// Runs `work` on the saga, and counts its parking or going on.
    pub(super) fn take(
        context: Context<'a, E>,
        plan: &'a Plan,
        saga: &'a mut Saga,
        work: impl FnOnce(&mut Self),
    ) {
        let was_parked = saga.is_parked();
        let was_kept = saga.has_ended() && saga.expires_at().is_none();
        let mut turn = Self { context, plan, saga, acts: Acts::new() };
        work(&mut turn);
        match (was_parked, turn.saga.is_parked()) {
            (false, true) => turn.tally(Tally::Parked),
            (true, false) => turn.tally(Tally::Unparked),
            _ => {}
        }
        if was_kept && turn.saga.expires_at().is_some() {
            turn.begin_retention();
        }
    }

    /// Does whatever `event` has made possible, and writes both into the history.
    pub(super) fn conclude(&mut self, event: Event) {
        self.advance();
        let position = self.saga.position();
        self.saga.history.push(self.context.now, event, std::mem::take(&mut self.acts), position);
    }

    pub(super) fn tally(&mut self, tally: Tally) {
        self.context.effects.tally(tally);
    }

    pub(super) fn time(&mut self, step: Option<u8>, began_at: Timestamp) {
        let step = step.map(|step| self.rules(step).name.as_str());
        self.context.effects.time(&self.plan.definition.name, step, self.context.now.since(began_at));
    }

    pub(super) fn rules(&self, step: u8) -> &'a Step {
        self.plan.definition.step(step)
    }

    pub(super) fn progress(&mut self, step: u8) -> &mut Progress {
        &mut self.saga.steps[usize::from(step)]
    }

    pub(super) fn gate(&mut self, step: u8) -> &mut Gate {
        self.context.gates.at(self.plan.route(step).entrance)
    }

    pub(super) fn begin_retention(&mut self) {
        self.saga.life = Life::Ended { expires_at: self.context.now + self.plan.definition.retention };
    }

    /// The only way that a phase changes, so that the gates and the order of completion keep up with it.
    pub(super) fn enter(&mut self, step: u8, phase: Phase) {
        let Context { saga_id, now, input, .. } = self.context;
        if let Phase::Queued { since, .. } = self.progress(step).phase {
            self.gate(step).dequeue(since, saga_id, step);
        }
        if let Phase::Queued { since, .. } = phase {
            self.gate(step).enqueue(since, saga_id, step);
        }
        self.progress(step).phase = phase;
        let is_parked =
            matches!(phase, Phase::Stuck(_) | Phase::Awaiting(Wait { timer: Timer::Parked(_), .. }));
        if is_parked {
            self.acts.push(Act::Parked);
        }
        let keeps_place = match phase {
            Phase::Awaiting(wait) => !is_parked && wait.errand.verdict().is_none(),
            Phase::InDoubt => self.saga.life == Life::Open && self.rules(step).undo().is_some(),
            _ => false,
        };
        if !keeps_place && let Some(place) = self.progress(step).place.take() {
            let is_answer = matches!(input, Input::Reply { .. });
            self.gate(step).free(place, is_answer.then_some(now));
            if is_answer && let Some(sent_at) = self.progress(step).key.first_sent_at {
                self.time(Some(step), sent_at);
            }
        }
        if matches!(phase, Phase::Applied | Phase::InDoubt) && self.progress(step).rank == 0 {
            let ranked = self.saga.steps.iter().filter(|progress| progress.rank > 0).count();
            self.progress(step).rank = ranked as u8 + 1;
        }
    }

    pub(super) fn mark_overdue(&mut self, step: u8) {
        if self.progress(step).place == Some(Place::InTime) {
            self.progress(step).place = Some(Place::Overdue);
            self.gate(step).note_overdue();
        }
    }

    /// Keeps a message's payload as the step's result, if a later step is given it. False if it won't fit.
    pub(super) fn keep_result(&mut self, step: u8, message: &Envelope<'_>) -> bool {
        self.saga.inbox.set_result(step, None);
        if self.plan.step(step).is_quoted {
            if !can_hold(self.saga, message) {
                return false;
            }
            self.saga.inbox.set_result(step, Some(Body::of(message)));
        }
        true
    }

    /// The step is applied, and the saga wants it so.
    pub(super) fn succeed(&mut self, step: u8) {
        self.enter(step, Phase::Applied);
        self.progress(step).key.set(Fact::Succeeded, true);
        self.close_incident(step);
        let is_pivot = self.plan.pivot == Some(step);
        match self.saga.direction {
            Direction::Halting(Setback::Cancelled { .. }) if is_pivot => {
                self.saga.direction = Direction::Committed;
                self.refuse_cancel();
            }
            Direction::Forward | Direction::Halting(_) if is_pivot => {
                self.saga.direction = Direction::Committed
            }
            Direction::Halting(
                Setback::Refused { step: doubted, .. } | Setback::TimedOut { step: doubted },
            ) if doubted == step => {
                self.saga.direction = Direction::Forward;
            }
            _ => {}
        }
    }

    /// The step is not applied, and never will be under its key.
    pub(super) fn fail(&mut self, step: u8, phase: Phase, setback: Setback) {
        if self.saga.direction == Direction::Committed {
            self.enter(step, Phase::Stuck(Impasse::Refused));
        } else {
            self.enter(step, phase);
            self.turn_back(setback);
        }
    }

    pub(super) fn can_turn_back(&self) -> bool {
        matches!(self.saga.direction, Direction::Forward | Direction::Halting(_))
    }

    /// The first setback is the one that the outcome names.
    pub(super) fn turn_back(&mut self, setback: Setback) {
        if self.can_turn_back() {
            self.saga.direction = Direction::Backward(setback);
        }
    }

    pub(super) fn open_incident(&mut self, step: u8, incident: Incident) {
        self.progress(step).incident = Some(incident);
        self.acts.push(Act::Opened(step, incident));
        // A crossing is a precaution, and nothing to be alerted to unless it parks.
        if incident != Incident::Crossed {
            self.tally(Tally::IncidentOpened);
        }
    }

    pub(super) fn close_incident(&mut self, step: u8) {
        let Some(incident) = self.progress(step).incident.take() else { return };
        self.acts.push(Act::Closed(step));
        if incident != Incident::Crossed {
            self.tally(Tally::IncidentClosed);
        }
    }
}
