//! The messages that a saga sends: commands, and events on its outcome topic.

use super::turn::{Context, Turn};
use crate::history::Act;
use crate::message_id::CommandId;
use crate::payload::Payload;
use crate::progress::{Errand, Fact, Phase, Timer, Wait};
use crate::{Effects, Input, Tally, description};
use sagastream_proto::{Envelope, StepResult, Timestamp, kinds};
use std::borrow::Cow;
use std::time::Duration;

/// Each attempt waits twice as long as the one before, up to this or to the step's own timeout.
const MAX_BACKOFF: Duration = Duration::from_mins(5);

impl<'a, E> Context<'a, E> {
    /// What commands and events have in common.
    fn envelope(
        &self,
        id: &'a str,
        kind: &'a str,
        payload: &'a Payload,
        slot: Option<usize>,
    ) -> Envelope<'a> {
        let cause = match self.input {
            Input::Request(envelope) | Input::Operation(envelope) | Input::Reply { envelope, .. } => {
                Some(Cow::Borrowed(&*envelope.message_id))
            }
            Input::Deadline { .. } | Input::Admitted => None,
        };
        Envelope {
            encoding: payload.encoding,
            message_id: id.into(),
            kind: kind.into(),
            saga_id: self.saga_id.into(),
            causation_id: cause,
            occurred_at: Some(self.now),
            app: Some(Cow::Borrowed(&self.machine.app)),
            payload: slot.and_then(|slot| payload.get(slot)).unwrap_or_default().into(),
            ..Envelope::default()
        }
    }
}

impl<E: Effects> Turn<'_, E> {
    /// When an attempt that begins now has waited long enough.
    pub(super) fn deadline(&self, step: u8, errand: Errand, attempt: u16) -> Timestamp {
        let (_, timeout) = self.plan.definition.call(step).command(errand.intent());
        let backoff = timeout.saturating_mul(2u32.saturating_pow(u32::from(attempt) - 1));
        self.context.now + backoff.min(MAX_BACKOFF).max(timeout)
    }

    /// Sends a step's command and awaits it.
    pub(super) fn send(&mut self, step: u8, errand: Errand) {
        let timer = Timer::Running(self.deadline(step, errand, 1));
        let after = self.progress(step).commands_sent;
        self.enter(step, Phase::Awaiting(Wait { errand, attempt: 1, after, timer, crossing: None }));
        self.emit(step, errand);
    }

    /// Sends the awaited command again. The answer to any attempt will do.
    pub(super) fn resend(&mut self, step: u8, wait: Wait, attempt: u16) {
        let timer = Timer::Running(self.deadline(step, wait.errand, attempt));
        self.enter(step, Phase::Awaiting(Wait { attempt, timer, ..wait }));
        self.emit(step, wait.errand);
    }

    fn emit(&mut self, step: u8, errand: Errand) {
        let (intent, now) = (errand.intent(), self.context.now);
        if errand == Errand::Ask {
            self.tally(Tally::Asked);
        }
        let progress = self.progress(step);
        progress.commands_sent = progress.commands_sent.saturating_add(1);
        progress.key.first_sent_at.get_or_insert(now);
        match errand {
            Errand::Block => progress.key.set(Fact::SentBlock, true),
            Errand::Undo => progress.key.set(Fact::SentUndo, true),
            Errand::Settle { .. } => progress.key.set(Fact::SentSettle, true),
            Errand::Do | Errand::Ask => {}
        }
        let (key, attempt) = (progress.key, progress.commands_sent);

        let (definition, route) = (&self.plan.definition, self.plan.route(step));
        let id = self.context.ids().command(CommandId { step, intent, attempt });
        let mut idempotency_key = [self.context.saga_id, "/", &definition.step(step).name].concat();
        if key.generation > 0 {
            // No step's name has a `#`, so this is no other step's key.
            idempotency_key += &format!("#{}", u32::from(key.generation) + 1);
        }
        let own_event = (errand == Errand::Do && definition.step(step).wait.is_some()).then_some(step);
        let results = route.results.iter().copied().chain(own_event).filter_map(|source| {
            let (body, name) = (self.saga.inbox.result(source)?, &definition.step(source).name);
            Some(StepResult {
                step: name.into(),
                encoding: body.encoding,
                payload: Cow::Borrowed(&body.bytes),
            })
        });
        let (kind, _) = definition.call(step).command(intent);
        let command = Envelope {
            intent: Some(intent),
            idempotency_key: Some(idempotency_key.into()),
            first_sent_at: key.first_sent_at,
            reply_to: Some(Cow::Borrowed(&route.reply_topic)),
            applied: errand.verdict(),
            results: results.collect(),
            ..self.context.envelope(id.as_str(), kind, &self.saga.payload, self.plan.step(step).slot)
        };
        self.context.effects.send(&route.command_topic, &command);
        self.acts.push(Act::Sent(step, intent));
    }

    pub(super) fn publish_outcome(&mut self) {
        let definition = &self.plan.definition;
        self.publish(0, &self.saga.ending(definition).event, description::reason(self.saga, definition));
    }

    pub(super) fn refuse_cancel(&mut self) {
        self.saga.cancels_refused = self.saga.cancels_refused.saturating_add(1);
        let reason = description::why_no_cancel(self.saga, self.plan);
        self.publish(self.saga.cancels_refused, kinds::CANCEL_REFUSED, Some(reason));
        self.acts.push(Act::RefusedCancel);
        self.tally(Tally::CancelRefused);
    }

    fn publish(&mut self, number: u16, kind: &str, reason: Option<String>) {
        let (definition, id) = (&self.plan.definition, self.context.ids().event(number));
        let event = Envelope {
            saga: Some(Cow::Borrowed(&definition.name)),
            reason: reason.map(Cow::Owned),
            ..self.context.envelope(id.as_str(), kind, &self.saga.payload, self.plan.outcome_slot)
        };
        self.context.effects.send(&definition.outcome.topic, &event);
    }
}
