//! The state machine. Each kind of input has a file, which changes the phase of a step or the saga's
//! direction; `turn` then works out from those what to send.

mod deadline;
mod reply;
mod start;
mod turn;

use crate::definition::{NAME_RULE, is_kafka_name};
use crate::plan::Plan;
use crate::{Applied, Definition, Description, Effects, Gates, Input, Rejection, Saga, Version};
use sagastream_proto::{Timestamp, kinds, topics};
use std::collections::BTreeSet;
use turn::Context;

/// Runs the sagas of one application.
#[derive(Debug)]
pub struct Machine {
    app: String,
    app_hash: u64,
    plans: Vec<Plan>,
}

/// Why an application cannot run these definitions.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the application cannot be named {0:?}: {NAME_RULE}")]
    InvalidApp(String),
    #[error("there is no saga to run: give at least one definition")]
    NoDefinitions,
    #[error("two definitions are named `{0}`: leave one out, or change its `saga`")]
    RepeatedName(String),
    #[error(
        "the saga `{saga}` publishes its outcomes on `{topic}`, which has another use: change `outcome.topic`"
    )]
    TopicInUse { saga: String, topic: String },
}

impl Machine {
    pub fn new(app: &str, definitions: Vec<Definition>) -> Result<Self, SetupError> {
        if !is_kafka_name(app) {
            return Err(SetupError::InvalidApp(app.into()));
        } else if definitions.is_empty() {
            return Err(SetupError::NoDefinitions);
        }
        let participants =
            definitions.iter().flat_map(|definition| &definition.steps).flat_map(|step| &step.call).map(|call| &call.participant);
        let in_use: BTreeSet<_> = participants
            .flat_map(|name| {
                [topics::commands, topics::replies, topics::dead_letters].map(|topic| topic(name))
            })
            .chain(
                [topics::requests, topics::changelog, topics::forwarded, topics::dead_letters]
                    .map(|topic| topic(app)),
            )
            .collect();
        let mut names = BTreeSet::new();
        for Definition { name, outcome, .. } in &definitions {
            if !names.insert(name) {
                return Err(SetupError::RepeatedName(name.clone()));
            } else if in_use.contains(&outcome.topic) {
                return Err(SetupError::TopicInUse { saga: name.clone(), topic: outcome.topic.clone() });
            }
        }
        let plans = definitions.into_iter().map(Plan::new).collect();
        Ok(Self { app: app.into(), app_hash: xxhash_rust::xxh3::xxh3_64(app.as_bytes()), plans })
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.plans.iter().map(|plan| &plan.definition)
    }

    /// The topics on which participants answer, sorted.
    pub fn reply_topics(&self) -> Vec<String> {
        sorted(self.plans.iter().flat_map(|plan| &plan.routes).map(|route| &route.reply_topic))
    }

    /// The topics of commands and outcomes, sorted.
    pub fn output_topics(&self) -> Vec<String> {
        let commands = self.plans.iter().flat_map(|plan| &plan.routes).map(|route| &route.command_topic);
        sorted(commands.chain(self.definitions().map(|definition| &definition.outcome.topic)))
    }

    /// Applies one input to the saga with this id, which is `None` before its start and after its expiry.
    ///
    /// The new state and the effects must be committed together. A rejection touches neither, and a
    /// deadline is never rejected.
    pub fn apply(
        &self,
        _gates: &mut Gates,
        saga_id: &str,
        saga: &mut Option<Saga>,
        input: Input<'_>,
        now: Timestamp,
        effects: &mut impl Effects,
    ) -> Result<Applied, Rejection> {
        let cause = match input {
            Input::Request(envelope) | Input::Operation(envelope) | Input::Reply { envelope, .. } => Some(&*envelope.message_id),
            Input::Deadline { .. } | Input::Admitted => None,
        };
        let context = Context { machine: self, saga_id, cause, now, effects };
        match input {
            Input::Request(request) if request.kind == kinds::START_SAGA => {
                start::apply(context, saga, request)
            }
            Input::Admitted => Ok(Applied::Unchanged),
            Input::Request(request) | Input::Operation(request) => Err(Rejection::UnknownRequest(request.kind.to_string())),
            Input::Reply { topic, envelope } => reply::apply(context, saga, topic, envelope),
            Input::Deadline { resumed_at } => Ok(deadline::apply(context, saga, resumed_at)),
        }
    }

    pub fn recall(&self, _gates: &mut Gates, _saga_id: &str, _saga: &Saga, _now: Timestamp) {}

    pub fn with_stored(&self, stored: Vec<Definition>) -> Self {
        let plans = self.definitions().cloned().chain(stored).map(Plan::new).collect();
        Self { app: self.app.clone(), app_hash: self.app_hash, plans }
    }

    pub fn describe(&self, saga_id: &str, saga: &Saga) -> Description {
        Description::new(saga_id, saga, self.plan(saga.version).map(|plan| &plan.definition))
    }

    fn plan(&self, version: Version) -> Option<&Plan> {
        self.plans.iter().find(|plan| plan.version == version)
    }
}

fn sorted<'a>(topics: impl Iterator<Item = &'a String>) -> Vec<String> {
    topics.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}
