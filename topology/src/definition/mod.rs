//! What a saga is made of, as its author wrote it.

mod document;
mod from_toml;
mod rules;

pub use document::DefinitionError;
pub(crate) use rules::{NAME_RULE, is_kafka_name};

use sagastream_proto::Intent;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// A valid description of one kind of saga.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Definition {
    pub(crate) name: String,
    /// How long a finished saga is remembered.
    pub(crate) retention: Duration,
    pub(crate) steps: Vec<Step>,
    pub(crate) outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Step {
    pub name: String,
    pub kind: Kind,
    /// The saga's state while this step is awaited.
    pub state: String,
    pub participant: String,
    /// The part of the start's payload that the commands carry; all of it, if none is named.
    pub input: Option<String>,
    pub action: Action,
    pub undo: Option<Undo>,
    pub timeout: Duration,
    pub on_timeout: Policy,
    /// How many times one command is sent before the saga parks.
    pub attempts: u16,
    /// Replaces the ending `compensated` when it is this step's refusal that turned the saga back.
    pub on_refusal: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Kind {
    /// Has an undo.
    Compensatable,
    /// Changes nothing, and so is compensated by doing nothing.
    ReadOnly,
    /// The point of no return.
    Pivot,
}

/// What follows when a step's `do` is not answered in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Policy {
    /// Undo this step too, then the earlier ones. Safe, because an undo blocks a late `do`.
    Undo,
    /// Resend with backoff, then park.
    Retry,
}

/// The message types of a step's `do`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Action {
    pub send: String,
    pub success: String,
    pub refusal: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Undo {
    pub send: String,
    pub success: String,
    /// The saga's state while this undo is awaited.
    pub state: String,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Outcome {
    pub topic: String,
    /// The part of the start's payload that the event carries. Anyone may read the event, so by default
    /// it carries nothing.
    pub payload: Option<String>,
    pub completed: Ending,
    pub compensated: Ending,
}

/// A final state, and the type of the event that announces it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Ending {
    pub state: String,
    pub event: String,
}

/// What a reply's type says about a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Answer {
    Success,
    Refusal,
    Undone,
    NotFound,
    StillWorking,
    Expired,
}

impl Answer {
    pub(crate) const ALL: [Self; 6] =
        [Self::Success, Self::Refusal, Self::Undone, Self::NotFound, Self::StillWorking, Self::Expired];
}

impl Step {
    /// The type of the reply that gives `answer`, if this step has one.
    pub(crate) fn reply_type(&self, answer: Answer) -> Option<&str> {
        Some(match answer {
            Answer::Success => &self.action.success,
            Answer::Refusal => &self.action.refusal,
            Answer::Undone => &self.undo.as_ref()?.success,
            Answer::NotFound => "NotFound",
            Answer::StillWorking => "StillWorking",
            Answer::Expired => "Expired",
        })
    }

    /// The reverse of [`Step::reply_type`].
    pub(crate) fn answer(&self, reply_type: &str) -> Option<Answer> {
        Answer::ALL.into_iter().find(|&answer| self.reply_type(answer) == Some(reply_type))
    }

    /// The type of the command with this intent, and how long its first attempt waits for an answer.
    pub(crate) fn command(&self, intent: Intent) -> (&str, Duration) {
        match (intent, &self.undo) {
            (Intent::Do, _) => (&self.action.send, self.timeout),
            (Intent::Undo, Some(undo)) => (&undo.send, undo.timeout),
            _ => unreachable!("step {} has no `{}` to send", self.name, intent.name()),
        }
    }
}

/// Names a definition by its meaning. Comments, layout and the order of keys don't change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version(u64);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Definition {
    /// What a start gives as `saga`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn version(&self) -> Version {
        Version(xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(self).expect("a definition has a JSON form")))
    }

    pub(crate) fn step(&self, index: u8) -> &Step {
        &self.steps[usize::from(index)]
    }
}
