//! A failing run, in plain words.

use super::atlas::Edge;
use super::fault::{Fault, Flaw};
use super::moves::{Cause, Move, Operation};
use super::participant::{Act, Age, Contact, Participant, Reply, Verb};
use super::search::Run;
use super::{Set, Unsafe, script};
use crate::definition::{Kind, Policy, Step};
use crate::{Definition, Status};
use sagastream_proto::protocol::{Answer, Finding, State};

const NOT_YOURS: &str = "no definition should be able to do this, so it is a fault in sagastream: please report it, with the file.";

pub(super) fn tell(definition: &Definition, run: &Run) -> Unsafe {
    let steps = 0..definition.steps.len() as u8;
    let acts: Vec<_> = steps.flat_map(|step| acts_of(definition, run, step)).collect();
    let mut story = Vec::new();
    for moment in 0..=run.moves.len() {
        story.extend(acts.iter().filter(|(before, _)| *before == moment).map(|(_, line)| line.clone()));
        if let Some((next, edge)) = run.moves.get(moment) {
            story.push(format!("{}.{}", cause(definition, next.cause), consequence(definition, *next, edge)));
        }
    }
    let problem = format!("The saga `{}` {}.", definition.name, problem(definition, run.fault));
    Unsafe { problem, story, remedy: remedy(definition, run.fault) }
}

/// The fewest acts by which a step's participant plays its part in `run`, each with the move that it precedes.
fn acts_of(definition: &Definition, run: &Run, step: u8) -> Vec<(usize, String)> {
    let is_wanted = |participant: &Participant| match run.fault {
        Fault::Step { step: culprit, flaw } if culprit == step => {
            flaw.shows_in(definition.step(step), participant)
        }
        _ => true,
    };
    let mut seen = Set::from_iter([(0, Participant::default())]);
    let mut paths = vec![Vec::new()];
    for at in 0.. {
        let &(from, mut participant) = seen.get_index(at).expect("a run that was found can be played");
        for moment in from..=run.moves.len() {
            for act in participant.acts() {
                if seen.insert((moment, participant.doing(act))) {
                    paths.push([&paths[at][..], &[(moment, participant.row, act)]].concat());
                }
            }
            let Some((_, edge)) = run.moves.get(moment) else {
                if !is_wanted(&participant) {
                    break;
                }
                let told = |&(moment, row, act)| (moment, deed(definition, step, row, act));
                return paths[at].iter().map(told).collect();
            };
            let mut contacts = edge.contacts.iter().filter(|&&(about, _)| about == step);
            let Some(next) = contacts.try_fold(participant, |so_far, &(_, contact)| so_far.after(contact))
            else {
                break;
            };
            participant = next;
        }
    }
    unreachable!("the loop ends only by returning")
}

fn command(definition: &Definition, step: u8, verb: Verb) -> String {
    let call = definition.call(step);
    match call.command(verb.intent()).0 {
        kind if verb != Verb::Do && kind == call.action.send => {
            format!("{kind} (intent `{}`)", verb.intent().name())
        }
        kind => kind.into(),
    }
}

fn deed(definition: &Definition, step: u8, before: Option<State>, act: Act) -> String {
    let call = definition.call(step);
    let (who, action) = (&call.participant, &call.action.send);
    let (read, row, answer) = match act {
        Act::Handle { command: read, row, answer } => (command(definition, step, read.verb), row, answer),
        Act::Learn(finding) => {
            let verb = match finding {
                Finding::Applied if before == Some(State::Watched) => "applies, too late,",
                Finding::Applied => "applies",
                Finding::Reversed => "reverses",
                _ => "turns down",
            };
            return format!("The outside system that {who} called {verb} {action}.");
        }
    };
    let effect = match row.filter(|_| row != before) {
        None | Some(State::Refused) => "",
        Some(State::Applied) => ", applies it,",
        Some(State::Undone) => ", reverses the step,",
        Some(State::Blocked) => ", blocks the step,",
        Some(State::Watched) => ", blocks the step though the outside system makes no promise,",
        Some(State::Calling | State::Reversing) => " and calls an outside system",
    };
    match answer {
        Some(answer) => {
            format!("{who} gets {read}{effect} and answers {}.", script::reply_type(call, answer))
        }
        None => format!("{who} gets {read}{}.", effect.trim_end_matches(',')),
    }
}

fn cause(definition: &Definition, next: Cause) -> String {
    let name = |step| &definition.step(step).name;
    match next {
        Cause::Omit { step } => format!("The start will have no input for step `{}`", name(step)),
        Cause::Start => "The saga starts".into(),
        Cause::Cancel => "A cancel arrives".into(),
        Cause::Event { step, refuses } => {
            format!("The event {} arrives", script::event_type(definition, step, refuses))
        }
        Cause::Reply { step, reply: Reply { to, answer } } => {
            let kind = script::reply_type(definition.call(step), answer);
            match (to.age, answer) {
                (Age::Current, Answer::NotFound | Answer::StillWorking | Answer::Expired) => {
                    format!("{kind} arrives for step `{}`", name(step))
                }
                (Age::Current | Age::Crossed, _) => format!("{kind} arrives"),
                _ => {
                    format!("{kind} arrives, in answer to an earlier {}", command(definition, step, to.verb))
                }
            }
        }
        Cause::Timeout { step } => format!("Step `{}` hears nothing in time", name(step)),
        Cause::Resume { step } => format!("Step `{}` falls due while the processor is away", name(step)),
        Cause::Admit { step } => format!("Step `{}` reaches the head of its queue", name(step)),
        Cause::Operate(Operation::Retry { step }) => format!("An operator retries step `{}`", name(step)),
        Cause::Operate(Operation::Abandon) => "An operator abandons the saga".into(),
        Cause::Operate(Operation::Resolve { step, applied }) => {
            format!(
                "An operator sees to it that step `{}` is {}, and resolves it so",
                name(step),
                if applied { "done" } else { "not done" }
            )
        }
    }
}

fn consequence(definition: &Definition, next: Move, edge: &Edge) -> String {
    let sent = edge.contacts.iter().filter_map(|&(step, contact)| match contact {
        Contact::Sent { verb, .. } => Some(format!(
            "sends {} to {}",
            command(definition, step, verb),
            definition.call(step).participant
        )),
        _ => None,
    });
    let ended = edge.published.map(|status| match status {
        Status::Completed => "ends as completed",
        Status::Compensated => "ends as compensated",
        _ => "ends as abandoned",
    });
    let rest = [next.is_crowded.then_some("has to queue"), ended, edge.parks.then_some("parks")];
    let deeds: Vec<_> = sent.chain(rest.into_iter().flatten().map(String::from)).collect();
    let subject = if next.cause == Cause::Start { "It" } else { "The saga" };
    if deeds.is_empty() { String::new() } else { format!(" {subject} {}.", deeds.join(", and ")) }
}

fn problem(definition: &Definition, fault: Fault) -> String {
    let name = |step| &definition.step(step).name;
    match fault {
        Fault::Step { step, flaw } => match flaw {
            Flaw::Missing => format!("can end completed with the effect of step `{}` missing", name(step)),
            Flaw::Unprompted => format!("can end completed without the event of step `{}`", name(step)),
            Flaw::Standing => {
                format!("can end compensated with the effect of step `{}` standing", name(step))
            }
            Flaw::Overlooked => {
                format!("can hear of a late success of step `{}` and leave it standing", name(step))
            }
            Flaw::Repeated => format!("can have step `{}` applied twice, under two keys", name(step)),
        },
        Fault::Stuck => "can be stuck unseen: open, with no deadline, and neither queued nor parked".into(),
        Fault::Endless { step } => {
            format!("can be stuck unseen: step `{}` times out forever and never parks", name(step))
        }
        Fault::ParkedInSilence => "can be stuck unseen: parked, with no alert".into(),
        Fault::Unannounced => "can end without publishing its outcome".into(),
        Fault::SecondOutcome => "can publish a second outcome".into(),
    }
}

fn remedy(definition: &Definition, fault: Fault) -> String {
    let Fault::Step { step, flaw: Flaw::Standing } = fault else { return NOT_YOURS.into() };
    let Step { name, kind, call: Some(call), .. } = definition.step(step) else { return NOT_YOURS.into() };
    match (kind, &call.undo, call.on_timeout) {
        (Kind::Compensatable, None, _) => format!(
            "give step `{name}` an `undo`. If it changes nothing, set kind = \"read-only\"; \
             if there is no way back from it, kind = \"pivot\"."
        ),
        (Kind::Pivot, None, Policy::Undo) => format!(
            "a timeout doesn't mean that {} failed. In step `{name}`, set on_timeout = \"ask\" and add a `block`, \
             or set on_timeout = \"retry\", or add an `undo`.",
            call.action.send
        ),
        _ => NOT_YOURS.into(),
    }
}
