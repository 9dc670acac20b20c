//! Answers that nothing awaits. Most change nothing. Two say that an effect differs from what the saga
//! believes, and open an incident: a late success, and "undone" for a step that counts as applied.

use super::answer::{self, Heard, Taken};
use super::turn::Turn;
use crate::definition::Answer;
use crate::history::{Act, Misfit};
use crate::progress::{Crossing, Errand, Fact, Impasse, Incident, Phase, Wait};
use crate::saga::Setback;
use crate::{Effects, Tally};
use sagastream_proto::Intent;

pub(super) fn unawaited(turn: &mut Turn<'_, impl Effects>, heard: Heard<'_>) -> Taken {
    let progress = *turn.progress(heard.step);
    match (progress.phase, heard.answer) {
        (_, Answer::Success) if progress.key.has(Fact::Succeeded) => Err(Misfit::Duplicate),
        (Phase::Refused | Phase::Stuck(Impasse::Refused), Answer::Refusal)
        | (Phase::Undone | Phase::Stuck(Impasse::Lost), Answer::Undone | Answer::Blocked) => {
            Err(Misfit::Duplicate)
        }
        _ if !turn.rules(heard.step).has_effect() => Err(Misfit::NotAwaited),
        (_, Answer::Success) => new_success(turn, heard),
        (_, Answer::Undone | Answer::Blocked) => reported_undone(turn, heard),
        // A step with no other type for it confirms a block by its refusal.
        (_, Answer::Refusal) if heard.intent() == Some(Intent::Block) => reported_undone(turn, heard),
        _ => Err(Misfit::NotAwaited),
    }
}

fn new_success(turn: &mut Turn<'_, impl Effects>, heard: Heard<'_>) -> Taken {
    let step = heard.step;
    let (progress, has_undo) = (*turn.progress(step), turn.rules(step).undo().is_some());
    turn.progress(step).key.set(Fact::Succeeded, true);
    match progress.phase {
        // The saga is parked for want of it.
        Phase::Stuck(Impasse::Refused) if !progress.key.has(Fact::SentSettle) => {
            answer::succeeded(turn, heard)
        }
        // Its undo is yet to be sent, or it is already on an operator's list.
        Phase::InDoubt if has_undo || progress.incident.is_some() => turn.enter(step, Phase::Applied),
        Phase::Awaiting(wait @ Wait { errand: Errand::Undo, .. }) => {
            let crossing = Crossing { after: progress.commands_sent, occurred_at: heard.reply.occurred_at };
            turn.progress(step).phase = Phase::Awaiting(Wait { crossing: Some(crossing), ..wait });
            return Err(Misfit::NotAwaited);
        }
        _ => {
            turn.open_incident(step, Incident::LateSuccess);
            if progress.verdict().is_some() || progress.phase == Phase::Stuck(Impasse::Refused) {
                // The `settle` may be the newer. It overwrites the row, and an undo would reverse nothing.
                turn.enter(step, Phase::Stuck(Impasse::Disputed));
            } else if has_undo {
                turn.send(step, Errand::Undo);
            } else {
                turn.enter(step, Phase::Stuck(Impasse::NoUndo));
            }
        }
    }
    Ok(())
}

/// The awaited undo is confirmed.
///
/// An outside system can apply a step after its participant has answered the undo, and the two replies can
/// change places. So a success that came meanwhile is covered only if the undo was sent after it came, or
/// was answered after it by the participant's clock. Otherwise the saga goes on, and the undo is repeated.
pub(super) fn confirm_undo(turn: &mut Turn<'_, impl Effects>, heard: Heard<'_>, wait: Wait) {
    let step = heard.step;
    let is_covered = wait.crossing.is_none_or(|Crossing { after, occurred_at }| {
        heard.command.is_some_and(|undo| undo.attempt > after)
            || occurred_at.zip(heard.reply.occurred_at).is_some_and(|(applied, undone)| applied <= undone)
    });
    turn.enter(step, Phase::Undone);
    if is_covered {
        return turn.close_incident(step);
    } else if turn.progress(step).incident.is_none() {
        turn.open_incident(step, Incident::Crossed);
    }
    turn.send(step, Errand::Undo);
}

fn reported_undone(turn: &mut Turn<'_, impl Effects>, heard: Heard<'_>) -> Taken {
    let step = heard.step;
    let progress = *turn.progress(step);
    let intent =
        heard.intent().unwrap_or(if heard.answer == Answer::Undone { Intent::Undo } else { Intent::Block });
    let own_command = if intent == Intent::Undo { Fact::SentUndo } else { Fact::SentBlock };
    let is_old_news = (progress.key.has(own_command) || progress.key.has(Fact::SentSettle))
        && heard.command.is_none_or(|command| command.attempt <= progress.commands_sent);
    let counts_as_applied = progress.is_done() || progress.phase == Phase::Stuck(Impasse::Oversized);
    if is_old_news || progress.incident == Some(Incident::LeftStanding) {
        return Err(Misfit::NotAwaited);
    } else if counts_as_applied {
        lose(turn, step);
        return Ok(());
    } else if heard.intent() == Some(Intent::Undo) {
        // A success that this has overtaken must not be believed.
        turn.progress(step).key.set(Fact::Spoiled, true);
    }
    Err(Misfit::NotAwaited)
}

/// An applied step has lost its effect. The saga turns back if it still can, and never completes without it.
pub(super) fn lose(turn: &mut Turn<'_, impl Effects>, step: u8) {
    if turn.progress(step).incident.is_none() {
        turn.open_incident(step, Incident::Lost);
    }
    turn.enter(step, Phase::Stuck(Impasse::Lost));
    turn.halt(Setback::Spoiled { step });
}

/// A new success under a key that has been replaced may mean that the step is applied twice.
pub(super) fn under_earlier_key(turn: &mut Turn<'_, impl Effects>, heard: Heard<'_>) -> Taken {
    let Heard { step, answer, .. } = heard;
    let has_effect = turn.rules(step).has_effect();
    let key = &mut turn.progress(step).key;
    if answer != Answer::Success || !has_effect || key.has(Fact::EarlierSucceeded) {
        return Err(Misfit::EarlierKey);
    }
    let was_open = key.has(Fact::Surplus);
    key.set(Fact::EarlierSucceeded, true);
    key.set(Fact::Surplus, true);
    turn.acts.extend([Act::Opened(step, Incident::LateSuccess), Act::Parked]);
    if !was_open {
        turn.tally(Tally::IncidentOpened);
    }
    Ok(())
}
