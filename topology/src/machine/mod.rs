//! The state machine. Each kind of input has a file, which changes the phase of a step or the saga's
//! direction; `course` then works out from those what to do next.

mod admission;
mod answer;
mod cancel;
mod course;
mod deadline;
mod event;
mod incident;
mod operation;
mod outgoing;
mod rehearsal;
mod reply;
mod start;
mod turn;

pub use rehearsal::{Action, Prospect, Verb};

use crate::definition::{NAME_RULE, is_kafka_name};
use crate::message_id::MessageIds;
use crate::plan::Plan;
use crate::{
    Alert, AlertKind, Applied, Definition, Description, Effects, Explanation, Gates, Holdings, Input, Label,
    Rejection, Saga, Standing, Version,
};
use sagastream_proto::{Timestamp, kinds, topics};
use std::collections::BTreeSet;
use turn::Context;

/// Runs the sagas of one application.
#[derive(Debug)]
pub struct Machine {
    app: String,
    app_hash: u64,
    /// Those that start sagas, then the stored versions.
    plans: Vec<Plan>,
    current: usize,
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
        let participants = definitions
            .iter()
            .flat_map(|definition| &definition.steps)
            .flat_map(|step| &step.call)
            .map(|call| &call.participant);
        let in_use: BTreeSet<_> = participants
            .flat_map(|name| {
                [topics::commands, topics::replies, topics::dead_letters].map(|topic| topic(name))
            })
            .chain(
                [
                    topics::requests,
                    topics::operations,
                    topics::definitions,
                    topics::changelog,
                    topics::forwarded,
                    topics::alerts,
                    topics::handled,
                    topics::dead_letters,
                ]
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
        let plans: Vec<_> = definitions.into_iter().map(Plan::new).collect();
        let app_hash = xxhash_rust::xxh3::xxh3_64(app.as_bytes());
        Ok(Self { app: app.into(), app_hash, current: plans.len(), plans })
    }

    /// A machine that also runs the sagas of these versions, and has their topics, but starts none on them.
    pub fn with_stored(&self, stored: Vec<Definition>) -> Self {
        let mut machine = Self { app: self.app.clone(), plans: self.plans.clone(), ..*self };
        for plan in stored.into_iter().map(Plan::new) {
            if machine.plan(plan.version).is_none() {
                machine.plans.push(plan);
            }
        }
        machine
    }

    /// The definitions on which sagas are started.
    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.current().iter().map(|plan| &plan.definition)
    }

    /// Every version that it can run, each with whether sagas are started on it.
    pub fn versions(&self) -> impl Iterator<Item = (&Definition, bool)> {
        self.plans.iter().enumerate().map(|(index, plan)| (&plan.definition, index < self.current))
    }

    /// Those of every version, sorted.
    pub fn participants(&self) -> Vec<String> {
        let steps = self.plans.iter().flat_map(|plan| &plan.definition.steps);
        sorted(steps.flat_map(|step| &step.call).map(|call| &call.participant))
    }

    /// `None` if its version is not loaded.
    pub fn label(&self, standing: Standing) -> Option<Label> {
        Some(standing.label(&self.plan(standing.version)?.definition))
    }

    /// The topics on which participants answer, sorted.
    pub fn reply_topics(&self) -> Vec<String> {
        sorted(self.plans.iter().flat_map(Plan::routes).map(|route| &route.reply_topic))
    }

    /// The topics of commands and outcomes, sorted.
    pub fn output_topics(&self) -> Vec<String> {
        let commands = self.plans.iter().flat_map(Plan::routes).map(|route| &route.command_topic);
        sorted(commands.chain(self.plans.iter().map(|plan| &plan.definition.outcome.topic)))
    }

    /// Applies one input to the saga with this id, which is `None` before its start and after its expiry.
    ///
    /// The new state and the effects must be committed together, and if they are not, the gates rebuilt. A
    /// rejection touches none of the three. A deadline is rejected only if the saga's version is not loaded.
    pub fn apply(
        &self,
        gates: &mut Gates,
        saga_id: &str,
        saga: &mut Option<Saga>,
        input: Input<'_>,
        now: Timestamp,
        effects: &mut impl Effects,
    ) -> Result<Applied, Rejection> {
        let context = Context { machine: self, gates, saga_id, input, now, effects };
        match input {
            Input::Request(request) => match &*request.kind {
                kinds::START_SAGA => start::apply(context, saga, request),
                kinds::CANCEL_SAGA => cancel::apply(context, saga, request),
                _ => event::apply(context, saga, request),
            },
            Input::Reply { topic, envelope } => reply::apply(context, saga, topic, envelope),
            Input::Operation(operation) => operation::apply(context, saga, operation),
            Input::Admitted => Ok(admission::apply(context, saga)),
            Input::Deadline { resumed_at } => deadline::apply(context, saga, resumed_at),
        }
    }

    /// Gives a restored saga back its places and its turns in the queues. Call it once for each saga that
    /// [is gated](Saga::is_gated), in any order.
    pub fn recall(&self, gates: &mut Gates, saga_id: &str, saga: &Saga, _now: Timestamp) {
        if let Some(plan) = self.plan(saga.version) {
            admission::recall(plan, gates, saga_id, saga);
        }
    }

    pub fn describe(&self, saga_id: &str, saga: &Saga) -> Description {
        Description::new(saga_id, saga, self.plan_to_tell(saga), MessageIds::new(self.app_hash, saga_id))
    }

    /// `description` is that of `saga`.
    pub fn explain(&self, saga: &Saga, description: &Description, now: Timestamp) -> Explanation {
        description.explain(saga, self.plan_to_tell(saga), now)
    }

    /// Nothing, if its version is not loaded.
    pub fn holdings(&self, saga: &Saga) -> Holdings {
        self.plan_to_tell(saga).map(|plan| Holdings::new(saga, plan)).unwrap_or_default()
    }

    fn plan_to_tell(&self, saga: &Saga) -> Option<&Plan> {
        // Nothing that comes before the start is told in the words of any one definition.
        if saga.has_started() { self.plan(saga.version) } else { self.plans.first() }
    }

    /// What a person is told about a saga for which [`Machine::apply`] has just tallied `kind`.
    pub fn alert(&self, kind: AlertKind, saga_id: &str, saga: &Saga, now: Timestamp) -> Option<Alert> {
        Alert::new(kind, self.describe(saga_id, saga), saga, &self.plan(saga.version)?.definition, now)
    }

    fn current(&self) -> &[Plan] {
        &self.plans[..self.current]
    }

    fn plan(&self, version: Version) -> Option<&Plan> {
        self.plans.iter().find(|plan| plan.version == version)
    }
}

fn sorted<'a>(topics: impl Iterator<Item = &'a String>) -> Vec<String> {
    topics.collect::<BTreeSet<_>>().into_iter().cloned().collect()
}
