//! Waits for outside events. Every event that a step can still use is kept, and the step takes them from
//! there in order, so it makes no difference whether one comes early.

use super::start;
use super::turn::{Context, Turn, can_hold};
use crate::history::{Act, Acts, Event, Misfit};
use crate::inbox;
use crate::payload::{MAX_HELD_BYTES, MAX_PAYLOAD_BYTES};
use crate::progress::{Phase, Timer};
use crate::saga::{Direction, Life, Position, Setback};
use crate::{Applied, Definition, Effects, Rejection, Saga, Tally};
use sagastream_proto::{Envelope, Timestamp};

/// How many events are kept for a saga that has not started.
const MAX_EVENTS_BEFORE_START: usize = 16;

pub(super) fn apply(
    context: Context<'_, impl Effects>,
    slot: &mut Option<Saga>,
    event: &Envelope<'_>,
) -> Result<Applied, Rejection> {
    if !slot.as_ref().is_some_and(Saga::has_started) {
        return before_start(context, slot, event);
    }
    let (plan, saga) = context.started(slot)?;
    let (step, is_refusal) = listener(&plan.definition, event).ok_or_else(|| unknown(event))?;
    let misfit = if saga.inbox.remembers(event) {
        Some(Misfit::Duplicate)
    } else if plan.skips(step, &saga.payload) || !has_use(saga, &plan.definition, step, event, context.now) {
        Some(Misfit::NotAwaited)
    } else if !can_hold(saga, event) {
        return Err(Rejection::NoRoom { kind: event.kind.to_string() });
    } else {
        None
    };
    Turn::take(context, plan, saga, |turn| match misfit {
        Some(why) => {
            turn.tally(Tally::EventIgnored);
            turn.conclude(Event::Unused { step, is_refusal, why });
        }
        None => {
            turn.saga.inbox.keep_event(event);
            turn.conclude(Event::Received { step, is_refusal });
        }
    });
    Ok(Applied::Changed)
}

fn before_start(
    context: Context<'_, impl Effects>,
    slot: &mut Option<Saga>,
    event: &Envelope<'_>,
) -> Result<Applied, Rejection> {
    context.machine.definitions().find_map(|known| listener(known, event)).ok_or_else(|| unknown(event))?;
    if slot.as_ref().is_some_and(|saga| saga.inbox.remembers(event)) {
        context.effects.tally(Tally::EventIgnored);
        return Ok(Applied::Unchanged);
    }
    let (count, weight) =
        slot.as_ref().map_or((0, 0), |saga| (saga.inbox.events().len(), saga.inbox.weight()));
    // The start may yet bring the largest payload.
    if count == MAX_EVENTS_BEFORE_START
        || MAX_PAYLOAD_BYTES + weight + inbox::weight(&event.payload) > MAX_HELD_BYTES
    {
        return Err(Rejection::NoRoom { kind: event.kind.to_string() });
    }
    let saga = start::await_start(&context, slot, event)?;
    saga.inbox.keep_event(event);
    saga.history.push(context.now, Event::ReceivedBeforeStart, Acts::new(), Position::Unstarted);
    Ok(Applied::Changed)
}

fn unknown(event: &Envelope<'_>) -> Rejection {
    Rejection::UnknownRequest(event.kind.to_string())
}

/// The step that waits for this event, and whether the event says no.
fn listener(definition: &Definition, event: &Envelope<'_>) -> Option<(u8, bool)> {
    definition.steps.iter().zip(0..).find_map(|(rules, step)| {
        let wait = rules.wait.as_ref()?;
        wait.hears(&event.kind).then(|| (step, wait.event != event.kind))
    })
}

fn has_use(saga: &Saga, definition: &Definition, step: u8, event: &Envelope<'_>, now: Timestamp) -> bool {
    let (progress, tries) =
        (saga.step(step), definition.step(step).wait.as_ref().map_or(0, |wait| wait.tries));
    let kept = saga.inbox.events().iter().filter(|kept| *kept.kind == *event.kind).count();
    let in_time = progress.patience.and_then(Timer::deadline).is_none_or(|deadline| now < deadline);
    let is_wanted = match progress.phase {
        Phase::NotSent | Phase::Listening => true,
        // The try under way may be refused.
        Phase::Queued { .. } | Phase::Awaiting(_) => tries > 1 && in_time,
        _ => false,
    };
    let is_going_on = saga.life == Life::Open && !matches!(saga.direction, Direction::Backward(_));
    is_going_on && is_wanted && kept < usize::from(tries)
}

impl<E: Effects> Turn<'_, E> {
    /// Of a wait that begins now.
    pub(super) fn event_deadline(&self, step: u8) -> Option<Timestamp> {
        self.rules(step).wait.as_ref().map(|wait| self.context.now + wait.timeout)
    }

    pub(super) fn begin_listening(&mut self, step: u8) {
        self.progress(step).patience = self.event_deadline(step).map(Timer::Running);
        self.listen(step);
        self.use_event(step);
    }

    fn listen(&mut self, step: u8) {
        self.enter(step, Phase::Listening);
        self.acts.push(Act::Listened(step));
    }

    /// After the participant has refused an event. False if that was the last try.
    pub(super) fn listen_again(&mut self, step: u8) -> bool {
        let Some(wait) = &self.rules(step).wait else { return false };
        self.saga.inbox.set_result(step, None);
        let has_tries = self.progress(step).key.generation < wait.tries - 1;
        if has_tries {
            self.progress(step).use_fresh_key();
            self.listen(step);
        }
        has_tries
    }

    /// Gives a listening step the oldest event that is kept for it.
    pub(super) fn use_event(&mut self, step: u8) {
        let rules = self.rules(step);
        let Some(wait) = &rules.wait else { return };
        let Some(event) = self.saga.inbox.take_event(|kind| wait.hears(kind)) else { return };
        if *event.kind != wait.event {
            return self.fail(step, Phase::Refused, Setback::Declined { step, reason: event.reason });
        }
        if rules.call.is_some() || self.plan.step(step).is_quoted {
            self.saga.inbox.set_result(step, Some(event.body));
        }
        if rules.call.is_some() { self.send_or_queue(step) } else { self.succeed(step) }
    }
}
