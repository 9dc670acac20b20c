//! A definition's steps, for a listing.

use crate::Definition;
use crate::definition::Kind;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepOutline {
    pub step: String,
    /// As a definition's file spells it.
    pub kind: String,
    pub state: String,
    pub participant: Option<String>,
    pub command: Option<String>,
    pub undo: Option<String>,
    /// The outside event that it waits for.
    pub event: Option<String>,
}

impl Definition {
    /// Every state that a saga can be in. One may be named more than once.
    pub fn states(&self) -> Vec<String> {
        let endings = [&self.outcome.completed, &self.outcome.compensated, &self.outcome.abandoned];
        let endings = endings.into_iter().chain(self.steps.iter().flat_map(|step| &step.on_refusal));
        let undos = self.steps.iter().flat_map(|step| step.undo()).map(|undo| &undo.state);
        let steps = self.steps.iter().map(|step| &step.state);
        steps.chain(undos).chain(endings.map(|ending| &ending.state)).cloned().collect()
    }

    pub fn outline(&self) -> Vec<StepOutline> {
        let steps = self.steps.iter().map(|step| StepOutline {
            step: step.name.clone(),
            kind: String::from(match step.kind {
                Kind::Compensatable => "compensatable",
                Kind::ReadOnly => "read-only",
                Kind::Pivot => "pivot",
                Kind::Retriable => "retriable",
            }),
            state: step.state.clone(),
            participant: step.call.as_ref().map(|call| call.participant.clone()),
            command: step.call.as_ref().map(|call| call.action.send.clone()),
            undo: step.undo().map(|undo| undo.send.clone()),
            event: step.wait.as_ref().map(|wait| wait.event.clone()),
        });
        steps.collect()
    }
}
