//! One step as its participant sees it.

use super::{Call, Definition, Kind, Policy, Step};
use sagastream_proto::protocol::Answer;
use sagastream_proto::{Intent, kinds};
use std::collections::BTreeSet;

/// What a saga may send to a step's participant, and the types of the answers that it takes.
#[derive(Clone, Copy, Debug)]
pub struct Contract<'a> {
    step: &'a Step,
    call: &'a Call,
}

impl Definition {
    /// One for each step that has a participant, in the file's order.
    pub fn contracts(&self) -> impl Iterator<Item = Contract<'_>> {
        self.steps.iter().filter_map(|step| Some(Contract { step, call: step.call.as_ref()? }))
    }

    /// The parts that a start's payload must have, each once.
    pub fn required_parts(&self) -> impl Iterator<Item = &str> {
        let inputs = self.steps.iter().filter(|step| !step.optional).map(|step| &step.input);
        let parts = inputs.chain([&self.outcome.payload]).flatten().map(String::as_str);
        parts.collect::<BTreeSet<_>>().into_iter()
    }
}

impl<'a> Contract<'a> {
    pub fn step(self) -> &'a str {
        &self.step.name
    }

    pub fn participant(self) -> &'a str {
        &self.call.participant
    }

    /// False for a read-only step.
    pub fn has_effect(self) -> bool {
        self.step.has_effect()
    }

    /// The steps whose results a `do` carries. A step that judges an event has it under its own name.
    pub fn results(self) -> impl Iterator<Item = &'a str> {
        self.call.results.iter().map(String::as_str).chain(self.step.wait.as_ref().map(|_| self.step()))
    }

    /// Whether the step declares this intent, or a saga can send it anyway.
    pub fn takes(self, intent: Intent) -> bool {
        let Self { step, call } = self;
        match intent {
            Intent::Do => true,
            Intent::Ask => call.ask.is_some() || call.on_timeout == Policy::Ask,
            // A saga that turns back blocks what is in flight, if that is the pivot or cannot be undone.
            Intent::Block => {
                call.block.is_some()
                    || step.kind == Kind::Pivot
                    || (step.kind == Kind::Compensatable && call.undo.is_none())
            }
            Intent::Undo => call.undo.is_some(),
            Intent::Settle => step.has_effect(),
        }
    }

    pub fn command_type(self, intent: Intent) -> &'a str {
        self.call.command(intent).0
    }

    /// Where the step names no type for blocked or undone, each stands in for the other, or else the
    /// refusal does.
    pub fn answer_type(self, answer: Answer) -> &'a str {
        let Call { action, block, undo, .. } = self.call;
        let blocked = block.as_ref().map(|block| &block.success);
        let undone = undo.as_ref().map(|undo| &undo.success);
        match answer {
            Answer::Success => &action.success,
            Answer::Refusal => &action.refusal,
            Answer::Blocked => blocked.or(undone).unwrap_or(&action.refusal),
            Answer::Undone => undone.or(blocked).unwrap_or(&action.refusal),
            Answer::NotFound => kinds::NOT_FOUND,
            Answer::StillWorking => kinds::STILL_WORKING,
            Answer::Expired => kinds::EXPIRED,
        }
    }
}
