//! Definitions written in Rust.
//!
//! A builder only collects the file's keys. It writes them as TOML and reads that, so every default and
//! rule is the file's own.

use crate::Definition;
use crate::definition::duration_text;
use std::time::Duration;
use toml::{Table, Value};

/// Builds a [`Definition`]. Each method sets the key of the file that it is named after.
///
/// ```
/// use sagastream_topology::{Definition, StepBuilder};
///
/// let booking = Definition::builder("booking")
///     .step(
///         StepBuilder::new("seat")
///             .participant("airline")
///             .action("BookSeat", "SeatBooked", "FlightFull")
///             .undo("CancelSeat", "SeatCancelled")
///             .undo_on_timeout(),
///     )
///     .outcome_topic("booking.events")
///     .completed("BOOKED", "BookingMade")
///     .compensated("CANCELLED", "BookingCancelled")
///     .build()?;
/// # Ok::<(), sagastream_topology::BuildError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DefinitionBuilder {
    top: Keys,
    steps: Vec<StepBuilder>,
    outcome: Keys,
}

/// Builds one `[[step]]`. Each method sets the key of the file that it is named after.
#[derive(Clone, Debug)]
#[must_use]
pub struct StepBuilder {
    name: String,
    keys: Keys,
}

/// What is wrong with a built definition, in the terms of the file's keys.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}; {remedy}", step.as_ref().map(|name| format!("step {name:?}: ")).unwrap_or_default())]
pub struct BuildError {
    /// The step at fault, if it is one.
    pub step: Option<String>,
    pub problem: String,
    pub remedy: String,
}

impl Definition {
    /// Begins the definition that starts name as `saga`.
    pub fn builder(saga: &str) -> DefinitionBuilder {
        let mut top = Keys::default();
        top.set("saga", saga);
        DefinitionBuilder { top, steps: Vec::new(), outcome: Keys::default() }
    }
}

impl DefinitionBuilder {
    pub fn retention(mut self, retention: Duration) -> Self {
        self.top.set("retention", duration_text(retention));
        self
    }

    /// Adds a step after those so far.
    pub fn step(mut self, step: StepBuilder) -> Self {
        self.steps.push(step);
        self
    }

    pub fn outcome_topic(self, topic: &str) -> Self {
        self.outcome("topic", topic)
    }

    pub fn outcome_payload(self, part: &str) -> Self {
        self.outcome("payload", part)
    }

    pub fn completed(self, state: &str, event: &str) -> Self {
        self.outcome("completed.state", state).outcome("completed.event", event)
    }

    pub fn compensated(self, state: &str, event: &str) -> Self {
        self.outcome("compensated.state", state).outcome("compensated.event", event)
    }

    pub fn abandoned(self, state: &str, event: &str) -> Self {
        self.outcome("abandoned.state", state).outcome("abandoned.event", event)
    }

    fn outcome(mut self, path: &str, value: &str) -> Self {
        self.outcome.set(path, value);
        self
    }

    /// The same definition as a file, for `sagastream run`.
    pub fn to_toml(&self) -> String {
        self.sections().map(|(_, text)| text).collect()
    }

    pub fn build(&self) -> Result<Definition, BuildError> {
        Definition::from_toml("", &self.to_toml()).map_err(|error| {
            let mut lines = 0;
            let section = self.sections().find(|(_, text)| {
                lines += text.lines().count();
                error.line <= lines
            });
            let step = section.and_then(|(step, _)| step).cloned();
            BuildError { step, problem: error.problem, remedy: error.remedy }
        })
    }

    /// The file's text in pieces, each with the name of the step that it is about.
    fn sections(&self) -> impl Iterator<Item = (Option<&String>, String)> {
        let steps = self.steps.iter().map(|step| (Some(&step.name), step.keys.under("\n[[step]]\n")));
        let (top, outcome) = (self.top.under(""), self.outcome.under("\n[outcome]\n"));
        [(None, top)].into_iter().chain(steps).chain([(None, outcome)])
    }
}

impl StepBuilder {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), keys: Keys::default() }.set("name", name)
    }

    /// `kind = "compensatable"`.
    pub fn compensatable(self) -> Self {
        self.set("kind", "compensatable")
    }

    /// `kind = "read-only"`.
    pub fn read_only(self) -> Self {
        self.set("kind", "read-only")
    }

    /// `kind = "pivot"`.
    pub fn pivot(self) -> Self {
        self.set("kind", "pivot")
    }

    /// `kind = "retriable"`.
    pub fn retriable(self) -> Self {
        self.set("kind", "retriable")
    }

    pub fn state(self, state: &str) -> Self {
        self.set("state", state)
    }

    pub fn group(self, group: &str) -> Self {
        self.set("group", group)
    }

    pub fn input(self, part: &str) -> Self {
        self.set("input", part)
    }

    pub fn optional(self) -> Self {
        self.set("optional", true)
    }

    pub fn participant(self, participant: &str) -> Self {
        self.set("participant", participant)
    }

    /// The key `do`.
    pub fn action(self, send: &str, success: &str, refusal: &str) -> Self {
        self.set("do.send", send).set("do.success", success).set("do.refusal", refusal)
    }

    pub fn ask(self, send: &str) -> Self {
        self.set("ask.send", send)
    }

    pub fn block(self, send: &str, success: &str) -> Self {
        self.set("block.send", send).set("block.success", success)
    }

    pub fn undo(self, send: &str, success: &str) -> Self {
        self.set("undo.send", send).set("undo.success", success)
    }

    pub fn undo_state(self, state: &str) -> Self {
        self.set("undo.state", state)
    }

    pub fn undo_timeout(self, timeout: Duration) -> Self {
        self.set("undo.timeout", duration_text(timeout))
    }

    pub fn results(self, steps: &[&str]) -> Self {
        self.set("results", steps.to_vec())
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        self.set("timeout", duration_text(timeout))
    }

    /// `on_timeout = "undo"`.
    pub fn undo_on_timeout(self) -> Self {
        self.set("on_timeout", "undo")
    }

    /// `on_timeout = "ask"`.
    pub fn ask_on_timeout(self) -> Self {
        self.set("on_timeout", "ask")
    }

    /// `on_timeout = "retry"`.
    pub fn retry_on_timeout(self) -> Self {
        self.set("on_timeout", "retry")
    }

    pub fn attempts(self, attempts: u16) -> Self {
        self.set("attempts", u32::from(attempts))
    }

    pub fn on_refusal(self, state: &str, event: &str) -> Self {
        self.set("on_refusal.state", state).set("on_refusal.event", event)
    }

    pub fn wait(self, event: &str, timeout: Duration) -> Self {
        self.set("wait.event", event).set("wait.timeout", duration_text(timeout))
    }

    pub fn wait_refusal(self, event: &str) -> Self {
        self.set("wait.refusal", event)
    }

    pub fn wait_tries(self, tries: u16) -> Self {
        self.set("wait.tries", u32::from(tries))
    }

    fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.keys.set(path, value);
        self
    }
}

/// One section's keys, in the order in which they were first set.
#[derive(Clone, Debug, Default)]
struct Keys(Vec<(String, Value)>);

impl Keys {
    /// `path` is a key, or a key of an inline table, like `undo.state`.
    fn set(&mut self, path: &str, value: impl Into<Value>) {
        let (key, inner) = path.split_once('.').map_or((path, None), |(key, inner)| (key, Some(inner)));
        let place = self.0.iter().position(|(other, _)| other == key).unwrap_or_else(|| {
            self.0.push((key.into(), Table::new().into()));
            self.0.len() - 1
        });
        match (&mut self.0[place].1, inner) {
            (Value::Table(table), Some(inner)) => _ = table.insert(inner.into(), value.into()),
            (slot, _) => *slot = value.into(),
        }
    }

    fn under(&self, header: &str) -> String {
        let lines = self.0.iter().map(|(key, value)| format!("{key} = {value}\n"));
        [header.to_owned()].into_iter().chain(lines).collect()
    }
}
