//! The TOML format of a definition: its keys and their defaults.

use super::document::{Node, Result, Source, with_plain_spaces};
use super::rules::{self, Flaw};
use super::{
    Action, Block, Call, DEFAULT_ATTEMPTS, DEFAULT_RETENTION, DEFAULT_STATE, DEFAULT_TIMEOUT,
    DEFAULT_UNDO_STATE, Definition, DefinitionError, Ending, Kind, Outcome, Policy, Step, Undo, Wait,
};
use std::time::Duration;

const KINDS: [(&str, Kind); 4] = [
    ("compensatable", Kind::Compensatable),
    ("read-only", Kind::ReadOnly),
    ("pivot", Kind::Pivot),
    ("retriable", Kind::Retriable),
];
const POLICIES: [(&str, Policy); 3] =
    [("undo", Policy::Undo), ("ask", Policy::Ask), ("retry", Policy::Retry)];

const STEP_KEYS: [&str; 8] = ["name", "kind", "state", "group", "input", "optional", "wait", "on_refusal"];
/// The keys of a step that are about its participant.
const CALL_KEYS: [&str; 9] =
    ["participant", "do", "ask", "block", "undo", "results", "timeout", "on_timeout", "attempts"];

impl Definition {
    /// Reads and validates a definition. `file_name` is used only in errors.
    pub fn from_toml(file_name: &str, text: &str) -> std::result::Result<Self, DefinitionError> {
        let source = Source { file: file_name, text: &with_plain_spaces(text) };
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
    let node = node.table(&[&STEP_KEYS[..], &CALL_KEYS].concat())?;
    let name = node.required("name", r#""reserve""#)?.text()?;
    let wait = node.optional("wait", wait)?;
    let only_waits = wait.is_some() && node.get("participant").is_none() && node.get("do").is_none();
    if only_waits && let Some((key, stray)) = CALL_KEYS.iter().find_map(|key| Some((key, node.get(key)?))) {
        let problem = format!("`{key}` is about a participant, and this step only waits for an event");
        return Err(stray.error(problem, "remove it, or add `participant` and `do`"));
    }
    let usual_kind = if only_waits { Kind::ReadOnly } else { Kind::Compensatable };
    let kind = node.optional("kind", |kind| kind.choice(&KINDS))?.unwrap_or(usual_kind);
    Ok(Step {
        name,
        kind,
        state: node.optional("state", Node::text)?.unwrap_or_else(|| DEFAULT_STATE.into()),
        group: node.optional("group", Node::text)?,
        input: node.optional("input", Node::text)?,
        optional: node.optional("optional", Node::flag)?.unwrap_or(false),
        wait,
        call: if only_waits { None } else { Some(call(node, kind)?) },
        on_refusal: node.optional("on_refusal", ending)?,
    })
}

fn wait(node: Node<'_>) -> Result<Wait> {
    let node = node.table(&["event", "refusal", "timeout", "tries"])?;
    Ok(Wait {
        event: node.required("event", r#""Approved""#)?.text()?,
        refusal: node.optional("refusal", Node::text)?,
        timeout: node.required("timeout", r#""5m""#)?.duration()?,
        tries: node.optional("tries", Node::count)?.unwrap_or(1),
    })
}

fn call(step: Node<'_>, kind: Kind) -> Result<Call> {
    let participant = step.required("participant", r#""inventory""#)?.text()?;
    let action = action(step.required("do", r#"{ send = "Book", success = "Booked", refusal = "Full" }"#)?)?;
    let timeout = step.optional("timeout", Node::duration)?.unwrap_or(DEFAULT_TIMEOUT);
    Ok(Call {
        participant,
        ask: step
            .optional("ask", |ask| ask.table(&["send"])?.required("send", r#""QueryPayment""#)?.text())?,
        block: step.optional("block", |node| block(node, &action))?,
        undo: step.optional("undo", |node| undo(node, timeout))?,
        action,
        results: step.optional("results", Node::texts)?.unwrap_or_default(),
        timeout,
        on_timeout: match step.get("on_timeout") {
            None if kind == Kind::Retriable => Policy::Retry,
            _ => step.required("on_timeout", r#""retry""#)?.choice(&POLICIES)?,
        },
        attempts: step.optional("attempts", Node::count)?.unwrap_or(DEFAULT_ATTEMPTS),
    })
}

fn block(node: Node<'_>, action: &Action) -> Result<Block> {
    let node = node.table(&["send", "success"])?;
    Ok(Block {
        send: node.optional("send", Node::text)?.unwrap_or_else(|| action.send.clone()),
        success: node.required("success", r#""PaymentCancelled""#)?.text()?,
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
        state: node.optional("state", Node::text)?.unwrap_or_else(|| DEFAULT_UNDO_STATE.into()),
        timeout: node.optional("timeout", Node::duration)?.unwrap_or(step_timeout),
    })
}

fn outcome(node: Node<'_>) -> Result<Outcome> {
    let node = node.table(&["topic", "payload", "completed", "compensated", "abandoned"])?;
    Ok(Outcome {
        topic: node.required("topic", r#""order.events""#)?.text()?,
        payload: node.optional("payload", Node::text)?,
        completed: ending(node.required("completed", r#"{ state = "DONE", event = "OrderDone" }"#)?)?,
        compensated: ending(node.required("compensated", r#"{ state = "UNDONE", event = "OrderUndone" }"#)?)?,
        abandoned: node.optional("abandoned", ending)?.unwrap_or_else(Ending::default_abandoned),
    })
}

fn ending(node: Node<'_>) -> Result<Ending> {
    let node = node.table(&["state", "event"])?;
    Ok(Ending {
        state: node.required("state", r#""CONFIRMED""#)?.text()?,
        event: node.required("event", r#""OrderConfirmed""#)?.text()?,
    })
}
