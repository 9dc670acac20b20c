//! What makes a definition valid, however it was written.

use super::{Answer, Definition, Ending, Kind, Policy, Step};
use std::ops::RangeInclusive;
use std::time::Duration;

const MAX_STEPS: usize = 32;
/// Leaves room for a suffix like `.commands` in the 249 characters that Kafka allows a topic.
const MAX_NAME_BYTES: usize = 200;
const DURATIONS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(3650 * 24);
const ATTEMPTS: RangeInclusive<u16> = 1..=1000;

/// [`is_kafka_name`], as a remedy.
pub(crate) const NAME_RULE: &str = "use 1 to 200 ASCII letters, digits, `.`, `_` or `-`";

/// Whether `name` can be a topic's name, or the start of one.
pub(crate) fn is_kafka_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// A broken rule.
pub(super) struct Flaw {
    /// The step that `key` belongs to, if it belongs to one.
    pub step: Option<usize>,
    /// A dotted path, like `undo.send`.
    pub key: String,
    pub problem: String,
    pub remedy: String,
}

type Checked = Result<(), Flaw>;

fn flaw(key: &str, problem: impl Into<String>, remedy: impl Into<String>) -> Checked {
    Err(Flaw { step: None, key: key.into(), problem: problem.into(), remedy: remedy.into() })
}

pub(super) fn check(definition: &Definition) -> Checked {
    let Definition { steps, outcome, .. } = definition;
    name("saga", &definition.name)?;
    duration("retention", definition.retention)?;
    if !(1..=MAX_STEPS).contains(&steps.len()) {
        return flaw(
            "step",
            format!("the saga has {} steps", steps.len()),
            format!("give it 1 to {MAX_STEPS}"),
        );
    }
    for (index, step) in steps.iter().enumerate() {
        values(step)
            .and_then(|()| distinct_types(step))
            .and_then(|()| place(step, &steps[..index]))
            .and_then(|()| reversibility(step))
            .map_err(|flaw| Flaw { step: Some(index), ..flaw })?;
    }
    name("outcome.topic", &outcome.topic)?;
    outcome.payload.iter().try_for_each(|part| label("outcome.payload", part))?;
    ending("outcome.completed", &outcome.completed)?;
    ending("outcome.compensated", &outcome.compensated)
}

fn values(step: &Step) -> Checked {
    name("name", &step.name)?;
    name("participant", &step.participant)?;
    label("state", &step.state)?;
    step.input.iter().try_for_each(|part| label("input", part))?;
    message_types(step).try_for_each(|(key, kind)| label(key, kind))?;
    duration("timeout", step.timeout)?;
    if let Some(undo) = &step.undo {
        label("undo.state", &undo.state)?;
        duration("undo.timeout", undo.timeout)?;
    }
    if !ATTEMPTS.contains(&step.attempts) {
        let remedy = format!("use {} to {}", ATTEMPTS.start(), ATTEMPTS.end());
        return flaw("attempts", format!("`attempts` cannot be {}", step.attempts), remedy);
    }
    step.on_refusal.iter().try_for_each(|refused| ending("on_refusal", refused))
}

fn message_types(step: &Step) -> impl Iterator<Item = (&'static str, &String)> {
    let action = &step.action;
    let undo = step.undo.iter().flat_map(|undo| [("undo.send", &undo.send), ("undo.success", &undo.success)]);
    [("do.send", &action.send), ("do.success", &action.success), ("do.refusal", &action.refusal)]
        .into_iter()
        .chain(undo)
}

/// A type must say what a message means, or a refusal could be taken for a success.
fn distinct_types(step: &Step) -> Checked {
    let universal = [Answer::NotFound, Answer::StillWorking, Answer::Expired];
    for (index, (key, kind)) in message_types(step).enumerate() {
        if universal.iter().any(|&answer| step.reply_type(answer) == Some(kind)) {
            let problem = format!("`{kind}` is a reply of every participant, with a meaning of its own");
            return flaw(key, problem, "choose another type");
        } else if let Some((other, _)) = message_types(step).take(index).find(|&(_, other)| other == kind) {
            return flaw(key, format!("`{kind}` is both `{other}` and `{key}`"), "give each its own type");
        }
    }
    Ok(())
}

fn place(step: &Step, earlier: &[Step]) -> Checked {
    let name = &step.name;
    if earlier.iter().any(|other| other.name == *name) {
        return flaw("name", format!("two steps are named `{name}`"), "rename one");
    }
    match earlier.iter().find(|other| other.kind == Kind::Pivot) {
        None => Ok(()),
        Some(pivot) if step.kind == Kind::Pivot => flaw(
            "kind",
            format!("both `{}` and `{name}` are pivots", pivot.name),
            "a saga has one point of no return: give the earlier step an `undo` instead",
        ),
        Some(pivot) => flaw(
            "name",
            format!("step `{name}` comes after the pivot `{}`, where nothing can be undone", pivot.name),
            "make the pivot the last step",
        ),
    }
}

fn reversibility(step: &Step) -> Checked {
    let name = &step.name;
    match (step.kind, &step.undo, step.on_timeout) {
        (Kind::Compensatable, None, _) => flaw(
            "name",
            format!("step `{name}` has no `undo`"),
            r#"add one, or set kind = "read-only" if it changes nothing, or kind = "pivot" if there is no way back"#,
        ),
        (Kind::ReadOnly, Some(_), _) => {
            flaw("undo", format!("step `{name}` is read-only but has an `undo`"), "remove `kind` or `undo`")
        }
        (Kind::Pivot, None, Policy::Undo) => flaw(
            "on_timeout",
            format!("step `{name}` may have been applied when it times out, and has nothing to undo it"),
            r#"set on_timeout = "retry", or add an `undo`"#,
        ),
        _ => Ok(()),
    }
}

fn ending(key: &str, ending: &Ending) -> Checked {
    label(&format!("{key}.state"), &ending.state)?;
    label(&format!("{key}.event"), &ending.event)
}

/// For what becomes part of a topic's name or of an idempotency key.
fn name(key: &str, value: &str) -> Checked {
    if is_kafka_name(value) { Ok(()) } else { flaw(key, format!("`{key}` cannot be {value:?}"), NAME_RULE) }
}

/// For states, message types and parts, which may be in any language.
fn label(key: &str, value: &str) -> Checked {
    if (1..=MAX_NAME_BYTES).contains(&value.len())
        && value.trim() == value
        && !value.contains(char::is_control)
    {
        return Ok(());
    }
    let remedy = format!("use 1 to {MAX_NAME_BYTES} bytes on one line, with no space at either end");
    flaw(key, format!("`{key}` cannot be {value:?}"), remedy)
}

fn duration(key: &str, value: Duration) -> Checked {
    if DURATIONS.contains(&value) {
        return Ok(());
    }
    flaw(key, format!("`{key}` is out of range"), r#"use "1ms" to "3650d""#)
}
