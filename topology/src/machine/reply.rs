//! What happens when a participant answers: which step the reply is about, and what it does to that step.

use super::turn::{Context, Turn};
use crate::definition::Answer;
use crate::history::{Event, Misfit};
use crate::message_id::MessageIds;
use crate::plan::Plan;
use crate::saga::{Direction, Obstacle, Phase, Setback, Timer, Wait};
use crate::{Applied, Effects, Rejection, Saga, Tally};
use sagastream_proto::{Envelope, Intent};

/// A participant's reason for a refusal is cut to this length.
const MAX_REASON_BYTES: usize = 500;

/// A reply that is about a step of this saga, and came from that step's participant.
#[derive(Clone, Copy)]
struct Heard {
    step: u8,
    answer: Answer,
    /// Of the command that it answers, if it says.
    intent: Option<Intent>,
}

enum Match {
    Heard(Heard),
    Ignored(Event),
}

pub(super) fn apply(
    context: Context<'_, impl Effects>,
    slot: &mut Option<Saga>,
    topic: &str,
    reply: &Envelope<'_>,
) -> Result<Applied, Rejection> {
    if given(reply.app.as_deref()).is_some_and(|app| app != context.machine.app) {
        context.effects.tally(Tally::ReplySkipped);
        return Ok(Applied::Unchanged);
    }
    let saga = slot.as_mut().ok_or(Rejection::UnknownSaga)?;
    let plan = context.machine.plan(saga.version).ok_or(Rejection::UnknownVersion(saga.version))?;
    let matched = find_step(plan, context.ids(), topic, reply)?;
    Turn::take(context, plan, saga, |turn| {
        let event = match matched {
            Match::Heard(heard) => take_answer(turn, heard, reply),
            Match::Ignored(event) => event,
        };
        if !matches!(event, Event::Answered { .. }) {
            turn.tally(Tally::ReplyIgnored);
        }
        turn.conclude(event);
    });
    Ok(Applied::Changed)
}

/// Many serialisers write an unset field as an empty string.
fn given(field: Option<&str>) -> Option<&str> {
    field.filter(|text| !text.is_empty())
}

fn find_step(plan: &Plan, ids: MessageIds, topic: &str, reply: &Envelope<'_>) -> Result<Match, Rejection> {
    let steps = &plan.definition.steps;
    let command = match given(reply.causation_id.as_deref()).map(|id| ids.recognise(id)) {
        None => None,
        Some(Some(command)) if usize::from(command.step) < steps.len() => Some(command),
        Some(_) => return Ok(Match::Ignored(Event::IgnoredStranger)),
    };
    let with_type =
        || steps.iter().zip(0u8..).filter_map(|(step, index)| Some((index, step.call.as_ref()?.answer(&reply.kind)?)));
    let on_topic = || with_type().filter(|&(step, _)| plan.routes[usize::from(step)].reply_topic == topic);
    let mut candidates = on_topic().filter(|&(step, _)| command.is_none_or(|command| command.step == step));
    let ((step, answer), why) = if let Some((step, answer)) = candidates.next() {
        if command.is_some() || candidates.next().is_none() {
            return Ok(Match::Heard(Heard { step, answer, intent: command.map(|command| command.intent) }));
        }
        ((step, answer), Misfit::Ambiguous)
    } else if let Some(other_step) = on_topic().next() {
        (other_step, Misfit::WrongCommand)
    } else if let Some(other_participant) = with_type().next() {
        (other_participant, Misfit::WrongTopic)
    } else {
        return Err(Rejection::UnknownReply {
            saga: plan.definition.name.clone(),
            kind: reply.kind.to_string(),
        });
    };
    Ok(Match::Ignored(Event::Ignored { step, answer, why }))
}

/// The answer to any attempt counts: all of a step's commands share one key, and so one result.
fn take_answer(turn: &mut Turn<'_, impl Effects>, heard: Heard, reply: &Envelope<'_>) -> Event {
    let Heard { step, answer, intent } = heard;
    let ignored = |why| Event::Ignored { step, answer, why };
    let wait = match (turn.progress(step).phase, answer) {
        (Phase::Awaiting(wait), _) if intent.is_none_or(|intent| intent == wait.intent) => wait,
        (Phase::Applied, Answer::Success)
        | (Phase::Refused, Answer::Refusal)
        | (Phase::Undone, Answer::Undone) => {
            return ignored(Misfit::Duplicate);
        }
        _ => return ignored(Misfit::NotAwaited),
    };
    turn.progress(step).phase = match (wait.intent, answer) {
        (Intent::Do, Answer::Success) => Phase::Applied,
        (Intent::Do, Answer::Refusal) => {
            let reason = reply.reason.as_deref().unwrap_or_default();
            let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].into();
            turn.saga.direction = Direction::Backward(Setback::Refused { step, reason });
            Phase::Refused
        }
        (Intent::Undo, Answer::Undone) => Phase::Undone,
        // The deadline stands, so that a participant that is always busy is noticed.
        (_, Answer::StillWorking) => Phase::Awaiting(wait),
        (_, Answer::Expired) if wait.timer == Timer::Parked(Obstacle::Expired) => {
            return ignored(Misfit::Duplicate);
        }
        (_, Answer::Expired) => Phase::Awaiting(Wait { timer: Timer::Parked(Obstacle::Expired), ..wait }),
        _ => return ignored(Misfit::NotAwaited),
    };
    Event::Answered { step, answer }
}
