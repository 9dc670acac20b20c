//! What a message would do, found by applying it to a copy of the saga.

use crate::description::why_no_cancel;
use crate::history::{Act, Event, Misfit};
use crate::{Applied, Effects, Gates, Input, Machine, Rejection, Saga, Tally};
use sagastream_proto::{Envelope, Timestamp, kinds};
use serde::{Deserialize, Serialize};

/// What a request or an operation would do to a saga as it stands.
#[derive(Debug)]
pub enum Prospect {
    Effective,
    /// The saga has had this very message, or this start.
    Repeat,
    /// The saga would note it and go on as before, for this reason.
    Futile(String),
    /// It would be a dead letter.
    Rejected(Rejection),
}

/// Something that a person can do to a saga now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    pub action: Verb,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Cancel,
    Retry,
    Resolve,
    Abandon,
    Event,
}

struct Discard;

impl Effects for Discard {
    fn send(&mut self, _: &str, _: &Envelope<'_>) {}

    fn tally(&mut self, _: Tally) {}
}

impl Machine {
    /// `input` is a request or an operation.
    pub fn rehearse(&self, saga_id: &str, saga: Option<&Saga>, input: Input<'_>, now: Timestamp) -> Prospect {
        if let (Some(saga), Input::Request(message) | Input::Operation(message)) = (saga, input)
            && message.kind != kinds::START_SAGA
            && saga.inbox.remembers(message)
        {
            // Once one cancel has been refused, every one has.
            let is_refused = message.kind == kinds::CANCEL_SAGA && saga.cancels_refused > 0;
            let refusal =
                self.plan(saga.version).filter(|_| is_refused).map(|plan| why_no_cancel(saga, plan));
            return refusal.map_or(Prospect::Repeat, Prospect::Futile);
        }
        let mut copy = saga.cloned();
        let mut gates = Gates::default();
        saga.into_iter().for_each(|saga| self.recall(&mut gates, saga_id, saga, now));
        match self.apply(&mut gates, saga_id, &mut copy, input, now, &mut Discard) {
            Err(rejection) => Prospect::Rejected(rejection),
            Ok(Applied::Unchanged) => Prospect::Repeat,
            Ok(Applied::Changed) => {
                copy.and_then(|after| self.futility(&after)).map_or(Prospect::Effective, Prospect::Futile)
            }
        }
    }

    /// Why the saga's latest input changed nothing but its history, if it did not.
    fn futility(&self, saga: &Saga) -> Option<String> {
        let entry = saga.history.entries.last()?;
        Some(match entry.event {
            Event::Cancelled if entry.acts.contains(&Act::RefusedCancel) => {
                why_no_cancel(saga, self.plan(saga.version)?)
            }
            Event::CancelIgnored if saga.has_ended() => "the saga has turned back and ended already".into(),
            Event::CancelIgnored => "the saga is turning back already".into(),
            Event::Unused { why: Misfit::NotAwaited, .. } => "the saga no longer awaits this event".into(),
            _ => return None,
        })
    }

    /// Each action that would have an effect. A retry with no step is of every step that needs no naming.
    pub fn actions(&self, saga_id: &str, saga: &Saga, now: Timestamp) -> Vec<Action> {
        let Some(plan) = self.plan(saga.version).filter(|_| saga.has_started()) else { return Vec::new() };
        let offer =
            |action, kind: &str, step: Option<&String>| {
                let message = Envelope {
                    kind: kind.into(),
                    saga_id: saga_id.into(),
                    author: Some("anyone".into()),
                    reason: Some("any".into()),
                    step: step.map(Into::into),
                    applied: Some(false),
                    ..Envelope::default()
                };
                let is_request = matches!(action, Verb::Cancel | Verb::Event);
                let input = if is_request { Input::Request(&message) } else { Input::Operation(&message) };
                let event = (action == Verb::Event).then(|| kind.into());
                matches!(self.rehearse(saga_id, Some(saga), input, now), Prospect::Effective)
                    .then(|| Action { action, step: step.cloned(), event })
            };
        let steps = &plan.definition.steps;
        let for_steps =
            |action, kind| steps.iter().filter_map(move |step| offer(action, kind, Some(&step.name)));
        let mut actions = Vec::from_iter(offer(Verb::Retry, kinds::RETRY_SAGA, None));
        if actions.is_empty() {
            actions.extend(for_steps(Verb::Retry, kinds::RETRY_SAGA));
        }
        actions.extend(for_steps(Verb::Resolve, kinds::RESOLVE_STEP));
        for (step, wait) in steps.iter().filter_map(|step| Some((&step.name, step.wait.as_ref()?))) {
            let events = [&wait.event].into_iter().chain(&wait.refusal);
            actions.extend(events.filter_map(|event| offer(Verb::Event, event, Some(step))));
        }
        actions.extend(offer(Verb::Cancel, kinds::CANCEL_SAGA, None));
        actions.extend(offer(Verb::Abandon, kinds::ABANDON_SAGA, None));
        actions
    }
}
