//! What a saga does next, and the messages that it sends.

use crate::history::{Event, Sent};
use crate::message_id::{CommandId, MessageIds};
use crate::payload::Payload;
use crate::plan::Plan;
use crate::saga::{Direction, Life, Phase, Progress, Timer, Wait};
use crate::{Effects, Machine, Saga, Status, Tally};
use sagastream_proto::{Envelope, Intent, Timestamp};
use std::borrow::Cow;
use std::time::Duration;

/// Each attempt waits twice as long as the one before, up to this or to the step's own timeout.
const MAX_BACKOFF: Duration = Duration::from_mins(5);

/// What surrounds one input.
pub(super) struct Context<'a, E> {
    pub machine: &'a Machine,
    pub saga_id: &'a str,
    /// The id of the message being applied, if the input is one.
    pub cause: Option<&'a str>,
    pub now: Timestamp,
    pub effects: &'a mut E,
}

impl<'a, E> Context<'a, E> {
    pub(super) fn ids(&self) -> MessageIds {
        MessageIds::new(self.machine.app_hash, self.saga_id)
    }

    /// What commands and outcomes have in common.
    fn envelope(
        &self,
        id: &'a str,
        kind: &'a str,
        payload: &'a Payload,
        slot: Option<usize>,
    ) -> Envelope<'a> {
        Envelope {
            encoding: payload.encoding,
            message_id: id.into(),
            kind: kind.into(),
            saga_id: self.saga_id.into(),
            causation_id: self.cause.map(Cow::Borrowed),
            occurred_at: Some(self.now),
            app: Some(Cow::Borrowed(&self.machine.app)),
            payload: slot.map_or(&[][..], |slot| payload.get(slot)).into(),
            ..Envelope::default()
        }
    }
}

/// One accepted input, at work on a saga. Nothing in a turn can fail.
pub(super) struct Turn<'a, E> {
    context: Context<'a, E>,
    pub plan: &'a Plan,
    pub saga: &'a mut Saga,
    /// Since the last entry in the history.
    sent: Sent,
}

impl<'a, E: Effects> Turn<'a, E> {
    /// Runs `work` on the saga, and counts its parking or going on.
    pub(super) fn take(
        context: Context<'a, E>,
        plan: &'a Plan,
        saga: &'a mut Saga,
        work: impl FnOnce(&mut Self),
    ) {
        let was_parked = saga.status() == Status::Parked;
        if let Life::Stranded { .. } = saga.life {
            saga.life = Life::Open;
        }
        let mut turn = Self { context, plan, saga, sent: Sent::new() };
        work(&mut turn);
        match (was_parked, turn.saga.status() == Status::Parked) {
            (false, true) => turn.tally(Tally::Parked),
            (true, false) => turn.tally(Tally::Unparked),
            _ => {}
        }
    }

    pub(super) fn tally(&mut self, tally: Tally) {
        self.context.effects.tally(tally);
    }

    pub(super) fn progress(&mut self, step: u8) -> &mut Progress {
        &mut self.saga.steps[usize::from(step)]
    }

    /// Does whatever `event` has made possible, and writes both into the history.
    pub(super) fn conclude(&mut self, event: Event) {
        self.advance();
        let position = self.saga.position();
        self.saga.history.push(self.context.now, event, std::mem::take(&mut self.sent), position);
    }

    /// The one place that decides what comes next. It reads only the direction and the phases, so it is
    /// right after any input, and does nothing when run again.
    fn advance(&mut self) {
        if self.saga.life != Life::Open || self.saga.waits().next().is_some() {
            return;
        }
        let mut steps = self.saga.steps.iter().zip(&self.plan.definition.steps);
        let (next, intent) = match self.saga.direction {
            Direction::Forward => {
                (steps.position(|(progress, _)| progress.phase == Phase::NotSent), Intent::Do)
            }
            Direction::Backward(_) => {
                let standing = steps.rposition(|(progress, step)| {
                    matches!(progress.phase, Phase::Applied | Phase::InDoubt) && step.undo().is_some()
                });
                (standing, Intent::Undo)
            }
        };
        match next {
            Some(step) => self.send(step as u8, intent, 1),
            None => self.end(),
        }
    }

    /// When an attempt that begins now has waited long enough.
    pub(super) fn deadline(&self, step: u8, intent: Intent, attempt: u16) -> Timestamp {
        let (_, timeout) = self.plan.definition.call(step).command(intent);
        let backoff = timeout.saturating_mul(2u32.saturating_pow(u32::from(attempt) - 1));
        self.context.now + backoff.min(MAX_BACKOFF).max(timeout)
    }

    /// Sends a step's command and awaits it.
    pub(super) fn send(&mut self, step: u8, intent: Intent, attempt: u16) {
        let (rules, route) = (self.plan.definition.step(step), &self.plan.routes[usize::from(step)]);
        let timer = Timer::Running(self.deadline(step, intent, attempt));
        let progress = &mut self.saga.steps[usize::from(step)];
        progress.phase = Phase::Awaiting(Wait { intent, attempt, timer });
        progress.commands_sent += 1;
        let id = self.context.ids().command(CommandId { step, intent, attempt: progress.commands_sent });
        let command = Envelope {
            intent: Some(intent),
            idempotency_key: Some([self.context.saga_id, "/", &rules.name].concat().into()),
            first_sent_at: Some(*progress.first_sent_at.get_or_insert(self.context.now)),
            reply_to: Some(Cow::Borrowed(&route.reply_topic)),
            ..self.context.envelope(
                id.as_str(),
                self.plan.definition.call(step).command(intent).0,
                &self.saga.payload,
                Some(route.slot),
            )
        };
        self.context.effects.send(&route.command_topic, &command);
        self.sent.push((step, intent));
    }

    fn end(&mut self) {
        let Plan { definition, outcome_slot, .. } = self.plan;
        let id = self.context.ids().outcome();
        let event = &self.saga.ending(definition).event;
        let outcome = Envelope {
            saga: Some(Cow::Borrowed(&definition.name)),
            reason: self.saga.reason(definition).map(Cow::Owned),
            ..self.context.envelope(id.as_str(), event, &self.saga.payload, *outcome_slot)
        };
        self.context.effects.send(&definition.outcome.topic, &outcome);
        self.saga.life = Life::Ended { expires_at: self.context.now + definition.retention };
        if self.saga.direction == Direction::Forward {
            // Every step is applied for good, so nothing will be sent again.
            self.saga.payload = Payload::default();
            self.tally(Tally::Completed);
        } else {
            self.tally(Tally::Compensated);
        }
    }
}
