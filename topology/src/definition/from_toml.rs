//! The TOML format of a definition: its keys and their defaults.

use super::document::{Node, Result, Source};
use super::rules::{self, Flaw};
use super::{Action, Definition, DefinitionError, Ending, Kind, Outcome, Policy, Step, Undo};
use std::time::Duration;

const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// With backoff, this outlasts a ten-minute outage even if the timeout is one second.
const DEFAULT_ATTEMPTS: u16 = 10;

const KINDS: [(&str, Kind); 3] =
    [("compensatable", Kind::Compensatable), ("read-only", Kind::ReadOnly), ("pivot", Kind::Pivot)];
const POLICIES: [(&str, Policy); 2] = [("undo", Policy::Undo), ("retry", Policy::Retry)];

impl Definition {
    /// Reads and validates a definition. `file_name` is used only in errors.
    pub fn from_toml(file_name: &str, text: &str) -> std::result::Result<Self, DefinitionError> {
        let source = Source { file: file_name, text };
        let document = source.parse()?;
        let root = Node::root(source, &document).table(&["saga", "retention", "step", "outcome"])?;
        let name = root.required("saga", r#""order""#)?.text()?;
        let steps: Vec<_> = root.section("step", "[[step]]")?.items()?.collect();
        let definition = Self {
            name,
            retention: root.optional("retention", Node::duration)?.unwrap_or(DEFAULT_RETENTION),
            steps: steps.iter().copied().map(step).collect::<Result<_>>()?,
            outcome: outcome(root.section("outcome", "[outcome]")?)?,
        };
        rules::check(&definition).map_err(|Flaw { step, key, problem, remedy }| {
            let owner = step.map_or(root, |index| steps[index]);
            key.split('.').fold(owner, |node, key| node.get(key).unwrap_or(node)).error(problem, remedy)
        })?;
        Ok(definition)
    }
}

fn step(node: Node<'_>) -> Result<Step> {
    let node = node.table(&[
        "name",
        "kind",
        "state",
        "participant",
        "input",
        "do",
        "undo",
        "timeout",
        "on_timeout",
        "attempts",
        "on_refusal",
    ])?;
    let timeout = node.optional("timeout", Node::duration)?.unwrap_or(DEFAULT_TIMEOUT);
    Ok(Step {
        name: node.required("name", r#""reserve""#)?.text()?,
        kind: node.optional("kind", |kind| kind.choice(&KINDS))?.unwrap_or(Kind::Compensatable),
        state: node.optional("state", Node::text)?.unwrap_or_else(|| "RUNNING".into()),
        participant: node.required("participant", r#""inventory""#)?.text()?,
        input: node.optional("input", Node::text)?,
        action: action(node.required("do", r#"{ send = "Book", success = "Booked", refusal = "Full" }"#)?)?,
        undo: node.optional("undo", |node| undo(node, timeout))?,
        timeout,
        on_timeout: node.required("on_timeout", r#""retry""#)?.choice(&POLICIES)?,
        attempts: node.optional("attempts", Node::count)?.unwrap_or(DEFAULT_ATTEMPTS),
        on_refusal: node.optional("on_refusal", ending)?,
    })
}

fn action(node: Node<'_>) -> Result<Action> {
    let node = node.table(&["send", "success", "refusal"])?;
    Ok(Action {
        send: node.required("send", r#""ReserveStock""#)?.text()?,
        success: node.required("success", r#""StockReserved""#)?.text()?,
        refusal: node.required("refusal", r#""StockRejected""#)?.text()?,
    })
}

fn undo(node: Node<'_>, step_timeout: Duration) -> Result<Undo> {
    let node = node.table(&["send", "success", "state", "timeout"])?;
    Ok(Undo {
        send: node.required("send", r#""ReleaseStock""#)?.text()?,
        success: node.required("success", r#""StockReleased""#)?.text()?,
        state: node.optional("state", Node::text)?.unwrap_or_else(|| "COMPENSATING".into()),
        timeout: node.optional("timeout", Node::duration)?.unwrap_or(step_timeout),
    })
}

fn outcome(node: Node<'_>) -> Result<Outcome> {
    let node = node.table(&["topic", "payload", "completed", "compensated"])?;
    Ok(Outcome {
        topic: node.required("topic", r#""order.events""#)?.text()?,
        payload: node.optional("payload", Node::text)?,
        completed: ending(node.required("completed", r#"{ state = "DONE", event = "OrderDone" }"#)?)?,
        compensated: ending(node.required("compensated", r#"{ state = "UNDONE", event = "OrderUndone" }"#)?)?,
    })
}

fn ending(node: Node<'_>) -> Result<Ending> {
    let node = node.table(&["state", "event"])?;
    Ok(Ending {
        state: node.required("state", r#""CONFIRMED""#)?.text()?,
        event: node.required("event", r#""OrderConfirmed""#)?.text()?,
    })
}
