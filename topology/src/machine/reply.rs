//! Which step a reply is about, and whether it counts.

use super::answer::{self, Heard};
use super::turn::{Context, Turn};
use crate::definition::Answer;
use crate::history::{Event, Misfit, cut_reason};
use crate::message_id::MessageIds;
use crate::plan::Plan;
use crate::saga::Direction;
use crate::{Applied, Effects, Rejection, Saga, Tally};
use sagastream_proto::Envelope;

enum Match<'a> {
    Heard(Heard<'a>),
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
    let (plan, saga) = context.started(slot)?;
    let matched = find_step(plan, context.ids(), topic, reply)?;
    Turn::take(context, plan, saga, |turn| {
        let event = match matched {
            Match::Heard(heard @ Heard { step, answer, .. }) => match answer::take(turn, heard) {
                Ok(()) if answer == Answer::Refusal && turn.saga.direction == Direction::Committed => {
                    Event::Refused { step, reason: cut_reason(reply) }
                }
                Ok(()) => Event::Answered { step, answer },
                Err(why) => Event::Ignored { step, answer, why },
            },
            Match::Ignored(event) => event,
        };
        if !matches!(event, Event::Answered { .. } | Event::Refused { .. }) {
            turn.tally(Tally::ReplyIgnored);
        }
        turn.conclude(event);
    });
    Ok(Applied::Changed)
}

/// Many serialisers write an unset field as an empty string.
pub(super) fn given(field: Option<&str>) -> Option<&str> {
    field.filter(|text| !text.is_empty())
}

fn find_step<'a>(
    plan: &Plan,
    ids: MessageIds,
    topic: &str,
    reply: &'a Envelope<'a>,
) -> Result<Match<'a>, Rejection> {
    let steps = &plan.definition.steps;
    let command = match given(reply.causation_id.as_deref()).map(|id| ids.recognise(id)) {
        None => None,
        Some(Some(command)) if usize::from(command.step) < steps.len() => Some(command),
        Some(_) => return Ok(Match::Ignored(Event::IgnoredStranger)),
    };
    let with_type = || {
        let numbered = steps.iter().zip(0u8..);
        numbered.filter_map(|(rules, step)| Some((step, rules.call.as_ref()?.answer(&reply.kind)?)))
    };
    let on_topic = || with_type().filter(|&(step, _)| plan.route(step).reply_topic == topic);
    let mut candidates = on_topic().filter(|&(step, _)| command.is_none_or(|command| command.step == step));
    let ((step, answer), why) = if let Some((step, answer)) = candidates.next() {
        if command.is_some() || candidates.next().is_none() {
            return Ok(Match::Heard(Heard { step, answer, command, reply }));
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
