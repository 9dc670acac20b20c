//! What a saga is made of, as its author wrote it.
//!
//! The serde form of these types is what `stored` keeps and names. So a field is never renamed or moved,
//! and a new one is left out while it has its default.

mod contract;
mod document;
mod duration;
mod from_toml;
mod rules;
mod stored;

pub use contract::Contract;
pub use document::DefinitionError;
pub(crate) use duration::duration_text;
pub use duration::parse_duration;
pub(crate) use rules::{NAME_RULE, is_kafka_name};
pub use stored::{StoredError, Version};

use sagastream_proto::{Intent, kinds};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;

pub(crate) const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// With backoff, this outlasts a ten-minute outage even if the timeout is one second.
pub(crate) const DEFAULT_ATTEMPTS: u16 = 10;
pub(crate) const DEFAULT_STATE: &str = "RUNNING";
pub(crate) const DEFAULT_UNDO_STATE: &str = "COMPENSATING";

/// A well-formed description of one kind of saga.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    pub(crate) name: String,
    /// How long a finished saga is remembered.
    pub(crate) retention: Duration,
    pub(crate) steps: Vec<Step>,
    pub(crate) outcome: Outcome,
}

/// A step has a wait, a call, or both: then each event is put to the participant, who judges it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub name: String,
    pub kind: Kind,
    /// The saga's state while this step is awaited.
    pub state: String,
    /// Neighbours with the same group run side by side.
    pub group: Option<String>,
    /// The part of the start's payload that the commands carry; all of it, if none is named.
    pub input: Option<String>,
    /// Skipped when the start has no part `input`.
    pub optional: bool,
    pub wait: Option<Wait>,
    pub call: Option<Call>,
    /// Replaces the ending `compensated` when it is this step's refusal that turned the saga back.
    pub on_refusal: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Is undone if the saga turns back.
    Compensatable,
    /// Changes nothing, and so is compensated by doing nothing.
    ReadOnly,
    /// The point of no return.
    Pivot,
    /// Past the point of no return: never undone, and never given up.
    Retriable,
}

/// A wait for an outside event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wait {
    /// The type of the event. Its payload is the step's result until a participant has judged it: so it
    /// is in the `results` of the step's own `do`.
    pub event: String,
    /// The type of an event that says no.
    pub refusal: Option<String>,
    /// For all tries together.
    pub timeout: Duration,
    /// How many events the participant may refuse before the step is refused.
    pub tries: u16,
}

/// What a step asks of a participant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    pub participant: String,
    pub action: Action,
    /// The type of an `ask`, if it is not that of the `do`.
    pub ask: Option<String>,
    /// With none, a `block` has the type of the `do`, and is confirmed as an undo or by the refusal.
    pub block: Option<Block>,
    pub undo: Option<Undo>,
    /// The earlier steps whose results the commands carry.
    pub results: Vec<String>,
    pub timeout: Duration,
    pub on_timeout: Policy,
    /// How many times one command is sent before the saga parks.
    pub attempts: u16,
}

/// What follows when a step's `do` is not answered in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Policy {
    /// Undo this step too, then the earlier ones. Safe, because an undo blocks a late `do`.
    Undo,
    /// Ask what became of it. If it was not applied, block it, and only then turn back.
    Ask,
    /// Resend with backoff, then park.
    Retry,
}

/// The message types of a step's `do`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Action {
    pub send: String,
    pub success: String,
    pub refusal: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Block {
    pub send: String,
    pub success: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Undo {
    pub send: String,
    pub success: String,
    /// The saga's state while this undo is awaited.
    pub state: String,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Outcome {
    pub topic: String,
    /// The part of the start's payload that the event carries. Anyone may read the event, so by default
    /// it carries nothing.
    pub payload: Option<String>,
    pub completed: Ending,
    pub compensated: Ending,
    pub abandoned: Ending,
}

/// A final state, and the type of the event that announces it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ending {
    pub state: String,
    pub event: String,
}

impl Ending {
    pub(crate) fn default_abandoned() -> Self {
        Self { state: "ABANDONED".into(), event: "SagaAbandoned".into() }
    }
}

/// What a reply's type says about a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Answer {
    Success,
    Refusal,
    Undone,
    Blocked,
    NotFound,
    StillWorking,
    Expired,
}

impl Answer {
    pub(crate) const ALL: [Self; 7] = [
        Self::Success,
        Self::Refusal,
        Self::Undone,
        Self::Blocked,
        Self::NotFound,
        Self::StillWorking,
        Self::Expired,
    ];
}

impl Call {
    /// The type of the reply that gives `answer`, if this call has one.
    pub(crate) fn reply_type(&self, answer: Answer) -> Option<&str> {
        Some(match answer {
            Answer::Success => &self.action.success,
            Answer::Refusal => &self.action.refusal,
            Answer::Undone => &self.undo.as_ref()?.success,
            Answer::Blocked => &self.block.as_ref()?.success,
            Answer::NotFound => kinds::NOT_FOUND,
            Answer::StillWorking => kinds::STILL_WORKING,
            Answer::Expired => kinds::EXPIRED,
        })
    }

    /// The reverse of [`Call::reply_type`].
    pub(crate) fn answer(&self, reply_type: &str) -> Option<Answer> {
        Answer::ALL.into_iter().find(|&answer| self.reply_type(answer) == Some(reply_type))
    }

    /// The type of the command with this intent, and how long its first attempt waits for an answer.
    pub(crate) fn command(&self, intent: Intent) -> (&str, Duration) {
        match (intent, self) {
            (Intent::Ask, Self { ask: Some(ask), .. }) => (ask, self.timeout),
            (Intent::Block, Self { block: Some(block), .. }) => (&block.send, self.timeout),
            (Intent::Undo, Self { undo: Some(undo), .. }) => (&undo.send, undo.timeout),
            _ => (&self.action.send, self.timeout),
        }
    }
}

impl Wait {
    pub(crate) fn hears(&self, event_type: &str) -> bool {
        self.event == event_type || self.refusal.as_deref() == Some(event_type)
    }
}

impl Step {
    pub(crate) fn undo(&self) -> Option<&Undo> {
        self.call.as_ref()?.undo.as_ref()
    }

    pub(crate) fn has_effect(&self) -> bool {
        self.call.is_some() && self.kind != Kind::ReadOnly
    }
}

impl Definition {
    /// What a start gives as `saga`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn step(&self, index: u8) -> &Step {
        &self.steps[usize::from(index)]
    }

    pub(crate) fn step_named(&self, name: &str) -> Option<u8> {
        self.steps.iter().position(|step| step.name == name).map(|index| index as u8)
    }

    /// Of a step that is known to have one, because it has sent a command or had a reply.
    pub(crate) fn call(&self, index: u8) -> &Call {
        self.step(index).call.as_ref().expect("only a step with a participant has commands and replies")
    }

    /// The steps, in runs that go side by side. A step in no group is a stage by itself.
    pub(crate) fn stages(&self) -> impl Iterator<Item = Range<u8>> {
        let runs = self.steps.chunk_by(|one, next| one.group.is_some() && one.group == next.group);
        runs.scan(0, |end, run| {
            let start = std::mem::replace(end, *end + run.len() as u8);
            Some(start..*end)
        })
    }
}
