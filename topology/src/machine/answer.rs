//! What an answer does to a step that awaits one. `incident` has those that nothing awaits.

use super::incident;
use super::turn::Turn;
use crate::Effects;
use crate::definition::Answer;
use crate::history::{Misfit, cut_reason};
use crate::message_id::CommandId;
use crate::progress::{Errand, Fact, Impasse, Obstacle, Phase, Timer, Wait};
use crate::saga::{Direction, Setback};
use sagastream_proto::{Envelope, Intent};

/// A reply that is about a step of this saga, and came from that step's participant.
#[derive(Clone, Copy)]
pub(super) struct Heard<'a> {
    pub step: u8,
    pub answer: Answer,
    /// That it answers, if it says.
    pub command: Option<CommandId>,
    pub reply: &'a Envelope<'a>,
}

impl Heard<'_> {
    pub(super) fn intent(self) -> Option<Intent> {
        self.command.map(|command| command.intent)
    }

    /// Whether it can be the answer to one of the wait's own attempts.
    fn is_for(self, wait: Wait) -> bool {
        self.command.is_none_or(|sent| sent.intent == wait.errand.intent() && sent.attempt > wait.after)
    }
}

/// An error says why the answer changed nothing.
pub(super) type Taken = Result<(), Misfit>;

pub(super) fn take(turn: &mut Turn<'_, impl Effects>, heard: Heard<'_>) -> Taken {
    use Answer::{Blocked, Expired, NotFound, Refusal, StillWorking, Success, Undone};

    let Heard { step, answer, .. } = heard;
    let progress = *turn.progress(step);
    if heard.command.is_some_and(|command| command.attempt <= progress.key.after) {
        return incident::under_earlier_key(turn, heard);
    }
    let Some(wait) = progress.wait() else { return incident::unawaited(turn, heard) };
    let is_for_wait = heard.is_for(wait);
    let has_block_type = turn.plan.definition.call(step).block.is_some();
    match (wait.errand, answer) {
        // All of a step's commands share one key, and so one result.
        (Errand::Do | Errand::Ask | Errand::Block, Success) => succeeded(turn, heard),
        (Errand::Do, Refusal) if is_for_wait => refused(turn, heard),
        (Errand::Ask, Refusal) if heard.intent() == Some(Intent::Do) => refused(turn, heard),
        (Errand::Ask, Refusal | NotFound) if is_for_wait => block(turn, heard),
        (Errand::Block, Blocked | Undone) if is_for_wait => blocked(turn, step),
        (Errand::Block, Refusal) if is_for_wait && (heard.command.is_some() || !has_block_type) => {
            blocked(turn, step);
        }
        (Errand::Undo, Undone) if is_for_wait => incident::confirm_undo(turn, heard, wait),
        (Errand::Settle { applied: true }, Success) if is_for_wait => turn.enter(step, Phase::Applied),
        (Errand::Settle { applied: false }, Undone | Blocked | Refusal) if is_for_wait => {
            turn.enter(step, Phase::Undone);
        }
        // The deadline stands, so that a participant that is always busy is noticed.
        (_, StillWorking) if is_for_wait => {}
        (_, Expired) if is_for_wait => {
            let timer = Timer::Parked(Obstacle::Expired);
            if wait.timer == timer {
                return Err(Misfit::Duplicate);
            }
            turn.enter(step, Phase::Awaiting(Wait { timer, ..wait }));
        }
        _ => return incident::unawaited(turn, heard),
    }
    Ok(())
}

pub(super) fn succeeded(turn: &mut Turn<'_, impl Effects>, Heard { step, reply, .. }: Heard<'_>) {
    if turn.progress(step).key.has(Fact::Spoiled) {
        turn.progress(step).key.set(Fact::Succeeded, true);
        return incident::lose(turn, step);
    }
    let is_kept = turn.keep_result(step, reply);
    turn.succeed(step);
    if !is_kept && !turn.saga.has_ended() {
        turn.enter(step, Phase::Stuck(Impasse::Oversized));
    }
}

fn refused(turn: &mut Turn<'_, impl Effects>, Heard { step, reply, .. }: Heard<'_>) {
    if !turn.listen_again(step) {
        turn.fail(step, Phase::Refused, Setback::Refused { step, reason: cut_reason(reply) });
    }
}

/// An `ask` found the step not applied. Its `do` may still be on the way, so the key is barred first.
fn block(turn: &mut Turn<'_, impl Effects>, heard: Heard<'_>) {
    let Heard { step, answer, reply, .. } = heard;
    let judges_events = turn.rules(step).wait.is_some() && !turn.rules(step).has_effect();
    if answer == Answer::Refusal && judges_events {
        return refused(turn, heard);
    }
    if turn.saga.direction == Direction::Forward {
        turn.saga.direction = Direction::Halting(match answer {
            Answer::Refusal => Setback::Refused { step, reason: cut_reason(reply) },
            _ => Setback::TimedOut { step },
        });
    }
    turn.send(step, Errand::Block);
}

fn blocked(turn: &mut Turn<'_, impl Effects>, step: u8) {
    let setback = match &turn.saga.direction {
        Direction::Halting(setback) => setback.clone(),
        _ => Setback::TimedOut { step },
    };
    turn.fail(step, Phase::Undone, setback);
}
