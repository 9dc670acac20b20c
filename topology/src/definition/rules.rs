//! What makes a definition well-formed, however it was written. Whether it is safe is for the checker.

use super::{Call, Definition, Ending, Kind, Policy, Step, Wait};
use sagastream_proto::kinds;
use sagastream_proto::protocol::PURGE_HORIZON;
use std::ops::RangeInclusive;
use std::time::Duration;

const MAX_STEPS: usize = 32;
/// Leaves room for a suffix like `.commands` in the 249 characters that Kafka allows a topic.
const MAX_NAME_BYTES: usize = 200;
const DURATIONS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(3650 * 24);
const ATTEMPTS: RangeInclusive<u16> = 1..=1000;
const TRIES: RangeInclusive<u16> = 1..=10;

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
    retention(definition.retention)?;
    if !(1..=MAX_STEPS).contains(&steps.len()) {
        return flaw(
            "step",
            format!("the saga has {} steps", steps.len()),
            format!("give it 1 to {MAX_STEPS}"),
        );
    }
    for (index, step) in steps.iter().enumerate() {
        let earlier = &steps[..index];
        values(step)
            .and_then(|()| step.call.iter().try_for_each(call))
            .and_then(|()| step.wait.iter().try_for_each(|rules| wait(step, rules, earlier)))
            .and_then(|()| place(step, earlier))
            .and_then(|()| group(step, earlier))
            .and_then(|()| kind(step))
            .and_then(|()| results(step, earlier))
            .map_err(|flaw| Flaw { step: Some(index), ..flaw })?;
    }
    name("outcome.topic", &outcome.topic)?;
    outcome.payload.iter().try_for_each(|part| label("outcome.payload", part))?;
    ending("outcome.completed", &outcome.completed)?;
    ending("outcome.compensated", &outcome.compensated)?;
    ending("outcome.abandoned", &outcome.abandoned)
}

fn retention(retention: Duration) -> Checked {
    if retention < PURGE_HORIZON {
        return duration("retention", retention);
    }
    let days = PURGE_HORIZON.as_secs() / (24 * 3600);
    let problem = format!(
        "participants forget a step after {days} days, so with this `retention` a late undo could not be made"
    );
    flaw("retention", problem, format!(r#"use less than "{days}d""#))
}

fn values(step: &Step) -> Checked {
    name("name", &step.name)?;
    label("state", &step.state)?;
    step.group.iter().try_for_each(|group| label("group", group))?;
    step.input.iter().try_for_each(|part| label("input", part))?;
    if step.call.is_none() && step.wait.is_none() {
        return flaw("name", format!("step `{}` does nothing", step.name), "give it a `do` or a `wait`");
    } else if step.optional && step.input.is_none() {
        let problem = format!("step `{}` is optional but has no `input`", step.name);
        return flaw("optional", problem, "name the part without which it is skipped");
    }
    step.on_refusal.iter().try_for_each(|refused| ending("on_refusal", refused))
}

fn call(call: &Call) -> Checked {
    name("participant", &call.participant)?;
    message_types(call).try_for_each(|(key, kind)| label(key, kind))?;
    duration("timeout", call.timeout)?;
    if let Some(undo) = &call.undo {
        label("undo.state", &undo.state)?;
        duration("undo.timeout", undo.timeout)?;
    }
    count("attempts", call.attempts, ATTEMPTS)?;
    if call.on_timeout == Policy::Ask && call.block.is_none() {
        return flaw(
            "on_timeout",
            "`ask` gives a step up only once it is blocked, and this step has no `block`",
            r#"add one, as in block = { send = "CancelPayment", success = "PaymentCancelled" }"#,
        );
    }
    distinct_types(call)
}

fn message_types(call: &Call) -> impl Iterator<Item = (&'static str, &String)> {
    let action = &call.action;
    let undo = call.undo.iter().flat_map(|undo| [("undo.send", &undo.send), ("undo.success", &undo.success)]);
    let block =
        call.block.iter().flat_map(|block| [("block.send", &block.send), ("block.success", &block.success)]);
    [("do.send", &action.send), ("do.success", &action.success), ("do.refusal", &action.refusal)]
        .into_iter()
        .chain(undo)
        .chain(call.ask.iter().map(|ask| ("ask.send", ask)))
        .chain(block)
}

/// A type must say what a message means, or a refusal could be taken for a success.
fn distinct_types(call: &Call) -> Checked {
    // A participant tells these apart by their intent, and "blocked" and "undone" both leave no effect.
    let may_share = |earlier: &str, key: &str| match key {
        "ask.send" | "block.send" => earlier.ends_with(".send"),
        "block.success" => earlier == "undo.success",
        _ => false,
    };
    for (index, (key, kind)) in message_types(call).enumerate() {
        let mut earlier = message_types(call).take(index);
        if [kinds::NOT_FOUND, kinds::STILL_WORKING, kinds::EXPIRED].contains(&&**kind) {
            let problem = format!("`{kind}` is a reply of every participant, with a meaning of its own");
            return flaw(key, problem, "choose another type");
        } else if let Some((other, _)) = earlier.find(|&(other, its)| its == kind && !may_share(other, key)) {
            return flaw(key, format!("`{kind}` is both `{other}` and `{key}`"), "give each its own type");
        }
    }
    Ok(())
}

fn event_types(wait: &Wait) -> impl Iterator<Item = (&'static str, &String)> {
    [("wait.event", &wait.event)].into_iter().chain(wait.refusal.iter().map(|kind| ("wait.refusal", kind)))
}

fn wait(step: &Step, wait: &Wait, earlier: &[Step]) -> Checked {
    duration("wait.timeout", wait.timeout)?;
    count("wait.tries", wait.tries, TRIES)?;
    for (index, (key, kind)) in event_types(wait).enumerate() {
        label(key, kind)?;
        let earlier = earlier.iter().flat_map(|step| &step.wait).flat_map(event_types);
        if [kinds::START_SAGA, kinds::CANCEL_SAGA].contains(&&**kind) {
            return flaw(
                key,
                format!("`{kind}` is a request with a meaning of its own"),
                "choose another type",
            );
        } else if earlier.chain(event_types(wait).take(index)).any(|(_, other)| other == kind) {
            return flaw(key, format!("the event `{kind}` has two meanings"), "give each its own type");
        }
    }
    if wait.tries > 1 && (step.call.is_none() || step.kind != Kind::ReadOnly) {
        return flaw(
            "wait.tries",
            "several tries need a participant that judges each event and changes nothing",
            r#"give the step a `do` and kind = "read-only", and act in the next step"#,
        );
    }
    Ok(())
}

fn place(step: &Step, earlier: &[Step]) -> Checked {
    let name = &step.name;
    if earlier.iter().any(|other| other.name == *name) {
        return flaw("name", format!("two steps are named `{name}`"), "rename one");
    }
    let no_return = earlier.iter().find(|other| matches!(other.kind, Kind::Pivot | Kind::Retriable));
    match (no_return, step.kind) {
        (None, _) | (_, Kind::Retriable) => Ok(()),
        (Some(pivot @ Step { kind: Kind::Pivot, .. }), Kind::Pivot) => flaw(
            "kind",
            format!("both `{}` and `{name}` are pivots", pivot.name),
            "a saga has one point of no return: give the earlier step an `undo` instead",
        ),
        (Some(other), _) => flaw(
            "name",
            format!(
                "step `{name}` comes after the {} `{}`, where nothing can be undone",
                if other.kind == Kind::Pivot { "pivot" } else { "retriable step" },
                other.name
            ),
            r#"move it earlier, or set kind = "retriable""#,
        ),
    }
}

fn group(step: &Step, earlier: &[Step]) -> Checked {
    let Some(group) = &step.group else { return Ok(()) };
    let sibling = earlier.last().filter(|previous| previous.group == step.group);
    if step.kind == Kind::Pivot {
        flaw("group", "the pivot cannot be in a group", "remove `group`: the point of no return stands alone")
    } else if sibling.is_none() && earlier.iter().any(|other| other.group == step.group) {
        flaw("group", format!("the steps of the group `{group}` are apart"), "put them next to each other")
    } else if sibling.is_some_and(|other| (other.kind == Kind::Retriable) != (step.kind == Kind::Retriable)) {
        let problem =
            format!("the group `{group}` has a retriable step beside one that can turn the saga back");
        flaw("group", problem, "take the retriable step out of the group")
    } else {
        Ok(())
    }
}

fn kind(step: &Step) -> Checked {
    let name = &step.name;
    match (step.kind, &step.call) {
        (Kind::Compensatable | Kind::Pivot, None) => flaw(
            "kind",
            format!("step `{name}` only waits, and so changes nothing"),
            r#"remove `kind`, or after the pivot set it to "retriable""#,
        ),
        (Kind::ReadOnly, Some(Call { undo: Some(_), .. })) => {
            flaw("undo", format!("step `{name}` is read-only but has an `undo`"), "remove `kind` or `undo`")
        }
        (Kind::Retriable, Some(Call { undo: Some(_), .. })) => {
            flaw("undo", format!("step `{name}` is retriable, and so is never undone"), "remove `undo`")
        }
        (Kind::Retriable, Some(Call { on_timeout: Policy::Undo | Policy::Ask, .. })) => flaw(
            "on_timeout",
            format!("step `{name}` is retriable, and so is resent until it is answered"),
            "remove `on_timeout`",
        ),
        (Kind::Retriable, _) if step.on_refusal.is_some() => flaw(
            "on_refusal",
            format!("step `{name}` is retriable, and so a refusal parks the saga"),
            "remove `on_refusal`",
        ),
        _ => Ok(()),
    }
}

fn results(step: &Step, earlier: &[Step]) -> Checked {
    let wanted = step.call.as_ref().map_or(&[][..], |call| &call.results);
    for (index, name) in wanted.iter().enumerate() {
        let is_done = |other: &Step| step.group.is_none() || other.group != step.group;
        if !earlier.iter().any(|other| other.name == *name && is_done(other)) {
            let problem =
                format!("`results` has {name:?}, which is no step that ends before `{}`", step.name);
            return flaw("results", problem, "name earlier steps, outside this one's group");
        } else if wanted[..index].contains(name) {
            return flaw("results", format!("`results` has `{name}` twice"), "remove one");
        }
    }
    Ok(())
}

fn count(key: &str, value: u16, range: RangeInclusive<u16>) -> Checked {
    if range.contains(&value) {
        return Ok(());
    }
    flaw(key, format!("`{key}` cannot be {value}"), format!("use {} to {}", range.start(), range.end()))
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
