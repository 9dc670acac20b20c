//! A definition, with what running it needs worked out once.

use crate::payload::Selection;
use crate::{Definition, Version};
use sagastream_proto::topics;

#[derive(Debug)]
pub(crate) struct Plan {
    pub definition: Definition,
    pub version: Version,
    /// One for each step.
    pub routes: Vec<Route>,
    /// What a saga keeps of its start's payload. A slot is a place in this list.
    pub selections: Vec<Selection>,
    pub outcome_slot: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Route {
    pub command_topic: String,
    pub reply_topic: String,
    pub slot: usize,
}

impl Plan {
    pub(crate) fn new(definition: Definition) -> Self {
        let mut selections = Vec::new();
        let mut slot = |selection: Selection| {
            selections.iter().position(|other| *other == selection).unwrap_or_else(|| {
                selections.push(selection);
                selections.len() - 1
            })
        };
        let routes = definition.steps.iter().map(|step| Route {
            command_topic: topics::commands(step.call.as_ref().map_or("", |call| &call.participant)),
            reply_topic: topics::replies(step.call.as_ref().map_or("", |call| &call.participant)),
            slot: slot(step.input.clone().map_or(Selection::Whole, Selection::Part)),
        });
        let routes = routes.collect();
        let outcome_slot = definition.outcome.payload.clone().map(Selection::Part).map(slot);
        Self { version: definition.version(), definition, routes, selections, outcome_slot }
    }
}
