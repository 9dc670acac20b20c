//! The messages that the model's applications, participants and operators send.

use super::canonical;
use super::moves::{Cause, Operation};
use crate::definition::{self, Call};
use crate::plan::Plan;
use crate::{Definition, Input};
use sagastream_proto::protocol::Answer;
use sagastream_proto::{Envelope, kinds};
use std::collections::BTreeMap;

pub(super) const APP: &str = "check";
pub(super) const SAGA_ID: &str = "checked";

/// Calls `apply` with the input that `cause` is.
pub(super) fn play<T>(plan: &Plan, skipped: u32, cause: Cause, apply: impl FnOnce(Input<'_>) -> T) -> T {
    let definition = &plan.definition;
    match cause {
        Cause::Omit { .. } => unreachable!("an omission only shapes the start"),
        Cause::Start => apply(Input::Request(&start(definition, skipped))),
        Cause::Cancel => apply(Input::Request(&message(kinds::CANCEL_SAGA))),
        Cause::Event { step, refuses } => {
            apply(Input::Request(&message(event_type(definition, step, refuses))))
        }
        Cause::Reply { step, reply } => {
            let id = canonical::command_id(step, reply.to);
            let kind = reply_type(definition.call(step), reply.answer);
            let envelope = &Envelope { causation_id: Some(id.as_str().into()), ..message(kind) };
            apply(Input::Reply { topic: &plan.route(step).reply_topic, envelope })
        }
        Cause::Timeout { .. } => apply(Input::Deadline { resumed_at: canonical::LONG_AGO }),
        Cause::Resume { .. } => apply(Input::Deadline { resumed_at: canonical::NOW }),
        Cause::Admit { .. } => apply(Input::Admitted),
        Cause::Operate(command) => apply(Input::Operation(&operation(definition, command))),
    }
}

fn message(kind: &str) -> Envelope<'_> {
    Envelope { message_id: "m".into(), kind: kind.into(), saga_id: SAGA_ID.into(), ..Envelope::default() }
}

/// A start with every part but those of the `skipped` steps.
fn start(definition: &Definition, skipped: u32) -> Envelope<'_> {
    let steps = definition.steps.iter().zip(0..).filter(|&(_, index)| skipped & 1 << index == 0);
    let names = steps.flat_map(|(step, _)| &step.input).chain(&definition.outcome.payload);
    let parts: BTreeMap<_, _> = names.map(|name| (name, 0)).collect();
    Envelope {
        saga: Some(definition.name().into()),
        payload: serde_json::to_vec(&parts).expect("the names are strings").into(),
        ..message(kinds::START_SAGA)
    }
}

/// The steps that are skipped if a start leaves out the input of `step`. None, if it may not.
pub(super) fn skipped_with(definition: &Definition, step: u8) -> Option<u32> {
    let part = Some(definition.step(step).input.as_ref()?);
    let mut users = definition.steps.iter().zip(0..).filter(|(other, _)| other.input.as_ref() == part);
    let skipped = users.try_fold(0, |skipped, (other, index)| other.optional.then_some(skipped | 1 << index));
    skipped.filter(|_| definition.outcome.payload.as_ref() != part)
}

pub(super) fn event_type(definition: &Definition, step: u8, refuses: bool) -> &str {
    let wait = definition.step(step).wait.as_ref().expect("only a step that waits has events");
    wait.refusal.as_ref().filter(|_| refuses).unwrap_or(&wait.event)
}

/// A step that has no type of its own for "blocked" or "undone" says so with the nearest that it has.
pub(super) fn reply_type(call: &Call, answer: Answer) -> &str {
    use definition::Answer::{Blocked, Expired, NotFound, Refusal, StillWorking, Success, Undone};
    let choices: &[_] = match answer {
        Answer::Success => &[Success],
        Answer::Refusal => &[Refusal],
        Answer::Blocked => &[Blocked, Undone],
        Answer::Undone => &[Undone, Blocked],
        Answer::NotFound => &[NotFound],
        Answer::StillWorking => &[StillWorking],
        Answer::Expired => &[Expired],
    };
    choices.iter().find_map(|&choice| call.reply_type(choice)).unwrap_or(&call.action.refusal)
}

fn operation(definition: &Definition, operation: Operation) -> Envelope<'_> {
    let signed = |kind| Envelope { author: Some("a".into()), reason: Some("r".into()), ..message(kind) };
    let name = |step| Some(definition.step(step).name.as_str().into());
    match operation {
        Operation::Retry { step } => Envelope { step: name(step), ..signed(kinds::RETRY_SAGA) },
        Operation::Abandon => signed(kinds::ABANDON_SAGA),
        Operation::Resolve { step, applied } => {
            Envelope { step: name(step), applied: Some(applied), ..signed(kinds::RESOLVE_STEP) }
        }
    }
}
