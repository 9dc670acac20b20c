//! A definition, with what running it needs worked out once.

use crate::definition::Kind;
use crate::gates::Entrance;
use crate::payload::{Payload, Selection};
use crate::{Definition, Version};
use sagastream_proto::topics;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub definition: Definition,
    pub version: Version,
    pub stages: Vec<Range<u8>>,
    pub pivot: Option<u8>,
    /// What a saga keeps of its start's payload. A slot is a place in this list.
    pub selections: Vec<Selection>,
    pub outcome_slot: Option<usize>,
    steps: Vec<StepPlan>,
}

#[derive(Clone, Debug)]
pub(crate) struct StepPlan {
    /// Of its input, unless it has no use for one.
    pub slot: Option<usize>,
    /// Whether a later step is given its result.
    pub is_quoted: bool,
    route: Option<Route>,
}

#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub command_topic: String,
    pub reply_topic: String,
    pub entrance: Entrance,
    /// The steps whose results its commands carry.
    pub results: Vec<u8>,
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
        let calls = || definition.steps.iter().flat_map(|step| &step.call);
        let steps = definition.steps.iter().map(|step| StepPlan {
            slot: match step.input.clone() {
                Some(part) if step.optional => Some(slot(Selection::OptionalPart(part))),
                _ if step.call.is_none() => None,
                input => Some(slot(input.map_or(Selection::Whole, Selection::Part))),
            },
            is_quoted: calls().any(|call| call.results.contains(&step.name)),
            route: step.call.as_ref().map(|call| Route {
                command_topic: topics::commands(&call.participant),
                reply_topic: topics::replies(&call.participant),
                entrance: Entrance {
                    participant: xxh3_64(call.participant.as_bytes()),
                    timeout: call.timeout,
                },
                results: call.results.iter().filter_map(|name| definition.step_named(name)).collect(),
            }),
        });
        let steps = steps.collect();
        Self {
            version: definition.version(),
            stages: definition.stages().collect(),
            pivot: definition.steps.iter().position(|step| step.kind == Kind::Pivot).map(|step| step as u8),
            outcome_slot: definition.outcome.payload.clone().map(Selection::Part).map(slot),
            definition,
            selections,
            steps,
        }
    }

    pub(crate) fn all_steps(&self) -> Range<u8> {
        0..self.steps.len() as u8
    }

    pub(crate) fn step(&self, step: u8) -> &StepPlan {
        &self.steps[usize::from(step)]
    }

    /// Of a step that has a participant.
    pub(crate) fn route(&self, step: u8) -> &Route {
        self.step(step).route.as_ref().expect("only a step with a participant has commands and replies")
    }

    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route> {
        self.steps.iter().flat_map(|step| &step.route)
    }

    /// Whether the step is optional, and its input absent.
    pub(crate) fn skips(&self, step: u8, payload: &Payload) -> bool {
        self.definition.step(step).optional
            && self.step(step).slot.and_then(|slot| payload.get(slot)).is_none()
    }
}
