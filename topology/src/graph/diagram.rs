//! What a picture of a definition says: its boxes, and the words on its arrows.

use crate::Definition;
use crate::definition::{Call, Ending, Kind, Policy, Step, Wait, duration_text};
use sagastream_proto::Intent;

pub(super) struct Diagram {
    pub start: Card,
    pub stages: Vec<Stage>,
    pub completed: Card,
    /// Where turning back can end.
    pub turned_back: Vec<Card>,
    pub abandoned: Card,
}

/// A step, or a group that runs side by side.
pub(super) struct Stage {
    pub group: Option<String>,
    pub steps: Vec<Card>,
    /// Those that turning back can reach.
    pub undos: Vec<Card>,
    /// What leads to the next stage.
    pub success: String,
    /// What turns the saga back with nothing of this stage to undo.
    pub setbacks_past_undo: Vec<String>,
    /// What turns it back through this stage's own undos.
    pub setbacks_into_undo: Vec<String>,
    /// Once this has succeeded, the saga cannot turn back.
    pub is_last_chance: bool,
}

pub(super) struct Card {
    pub role: Role,
    /// The step's name, or the ending's state.
    pub id: String,
    pub title: String,
    /// Beside the title: what kind of step it is.
    pub tags: String,
    pub lines: Vec<String>,
    /// Less important than the lines.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Start,
    Step,
    Wait,
    Pivot,
    Undo,
    Completed,
    Compensated,
    Abandoned,
}

impl Card {
    fn new(role: Role, id: &str, lines: Vec<String>, notes: Vec<String>) -> Self {
        Self { role, id: id.into(), title: id.into(), tags: String::new(), lines, notes }
    }

    fn ending(role: Role, ending: &Ending, notes: Vec<String>) -> Self {
        Self::new(role, &ending.state, vec![ending.event.clone()], notes)
    }
}

impl Diagram {
    pub(super) fn of(definition: &Definition) -> Self {
        let Definition { name, steps, outcome, .. } = definition;
        let no_return = steps.iter().position(|step| matches!(step.kind, Kind::Pivot | Kind::Retriable));
        // With no pivot, the way back ends where the first retriable step begins.
        let last_chance = no_return.and_then(|at| at.checked_sub(usize::from(steps[at].kind != Kind::Pivot)));
        let stages = definition.stages().map(|range| {
            let range = usize::from(range.start)..usize::from(range.end);
            stage(&steps[range.clone()], last_chance == Some(range.end - 1))
        });
        Self {
            start: Card::new(Role::Start, name, Vec::new(), Vec::new()),
            stages: stages.collect(),
            completed: Card::ending(Role::Completed, &outcome.completed, Vec::new()),
            turned_back: turned_back(definition),
            abandoned: Card::ending(Role::Abandoned, &outcome.abandoned, vec!["only by an operator".into()]),
        }
    }
}

fn turned_back(definition: &Definition) -> Vec<Card> {
    let mut special: Vec<(&Ending, Vec<String>)> = Vec::new();
    for step in &definition.steps {
        let Some(ending) = &step.on_refusal else { continue };
        let cause = format!("if {} is refused", step.name);
        match special.iter_mut().find(|(other, _)| *other == ending) {
            Some((_, causes)) => causes.push(cause),
            None => special.push((ending, vec![cause])),
        }
    }
    let usual = if special.is_empty() { "after a failure or a cancel" } else { "otherwise, or on a cancel" };
    special.push((&definition.outcome.compensated, vec![usual.into()]));
    special.into_iter().map(|(ending, causes)| Card::ending(Role::Compensated, ending, causes)).collect()
}

fn stage(steps: &[Step], is_last_chance: bool) -> Stage {
    let undos: Vec<_> = steps.iter().filter_map(undo_card).collect();
    let (mut past_undo, mut into_undo) = (Vec::new(), Vec::new());
    for step in steps.iter().filter(|step| step.kind != Kind::Retriable) {
        let gives_up = step.call.iter().filter(|call| call.on_timeout == Policy::Undo);
        into_undo.extend(gives_up.map(|call| format!("no answer in {}", duration_text(call.timeout))));
        past_undo.extend(step.wait.iter().flat_map(wait_setbacks));
        past_undo.extend(step.call.iter().flat_map(|call| call_setbacks(step, call)));
    }
    if undos.is_empty() {
        past_undo.append(&mut into_undo);
    } else if steps.len() > 1 {
        // One step's failure undoes its siblings.
        into_undo.splice(..0, past_undo.drain(..));
    }
    Stage {
        group: steps[0].group.clone(),
        steps: steps.iter().map(step_card).collect(),
        undos,
        success: steps.iter().filter_map(success).collect::<Vec<_>>().join(" and "),
        setbacks_past_undo: distinct(past_undo),
        setbacks_into_undo: distinct(into_undo),
        is_last_chance,
    }
}

fn distinct(mut labels: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::BTreeSet::new();
    labels.retain(|label| seen.insert(label.clone()));
    labels
}

fn success(step: &Step) -> Option<&str> {
    step.call.as_ref().map(|call| &*call.action.success).or(step.wait.as_ref().map(|wait| &*wait.event))
}

fn wait_setbacks(wait: &Wait) -> impl Iterator<Item = String> {
    wait.refusal.clone().into_iter().chain([format!("not done in {}", duration_text(wait.timeout))])
}

fn call_setbacks(step: &Step, call: &Call) -> impl Iterator<Item = String> {
    let refusal = match &step.wait {
        Some(Wait { tries: tries @ 2.., .. }) => format!("{} × {tries}", call.action.refusal),
        _ => call.action.refusal.clone(),
    };
    let blocked = call.block.as_ref().filter(|_| call.on_timeout == Policy::Ask || step.kind == Kind::Pivot);
    [refusal].into_iter().chain(blocked.map(|block| block.success.clone()))
}

fn step_card(step: &Step) -> Card {
    let role = match step {
        Step { kind: Kind::Pivot, .. } => Role::Pivot,
        Step { wait: Some(_), .. } => Role::Wait,
        _ => Role::Step,
    };
    let kind = match step.kind {
        Kind::Pivot => Some("pivot"),
        Kind::Retriable => Some("retriable"),
        Kind::ReadOnly if step.call.is_some() => Some("read-only"),
        Kind::Compensatable if step.undo().is_none() => Some("no undo"),
        Kind::ReadOnly | Kind::Compensatable => None,
    };
    let tags: Vec<_> = kind.into_iter().chain(step.optional.then_some("optional")).collect();
    let wait =
        step.wait.iter().map(|wait| format!("waits {} for {}", duration_text(wait.timeout), wait.event));
    let call = step.call.iter().map(|call| format!("{} → {}", call.action.send, call.participant));
    let mut notes = vec![format!("state {}", step.state)];
    notes.extend(step.call.iter().flat_map(|call| call_notes(step, call)));
    Card { tags: tags.join(", "), ..Card::new(role, &step.name, wait.chain(call).collect(), notes) }
}

/// What the arrows don't show.
fn call_notes(step: &Step, call: &Call) -> Vec<String> {
    let timeout = duration_text(call.timeout);
    let mut notes = Vec::new();
    match call.on_timeout {
        Policy::Undo => {}
        Policy::Retry => notes.push(format!("after {timeout}: resend, then park")),
        Policy::Ask => {
            notes.push(format!("after {timeout}: ask {}", call.command(Intent::Ask).0));
            notes.push(format!("if not done: block {}", call.command(Intent::Block).0));
        }
    }
    if step.kind == Kind::Retriable {
        notes.push(format!("{}: park", call.action.refusal));
    }
    let late_undo = step.undo().filter(|_| !is_undone_on_the_way_back(step));
    notes.extend(late_undo.map(|undo| format!("late success: {}", undo.send)));
    notes
}

fn is_undone_on_the_way_back(step: &Step) -> bool {
    step.kind != Kind::Pivot || step.call.as_ref().is_some_and(|call| call.on_timeout == Policy::Undo)
}

fn undo_card(step: &Step) -> Option<Card> {
    let undo = step.undo().filter(|_| is_undone_on_the_way_back(step))?;
    let line = format!("{} → {}", undo.send, step.call.as_ref()?.participant);
    let card = Card::new(Role::Undo, &step.name, vec![line], vec![format!("state {}", undo.state)]);
    Some(Card { title: format!("undo {}", step.name), ..card })
}
