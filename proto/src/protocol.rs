//! The protocol table: what a command does, given its step's row.

use crate::{Intent, Timestamp};
use std::time::Duration;

/// A step that is older than this may have had a row that is gone. It outlasts a saga's retention.
pub const PURGE_HORIZON: Duration = Duration::from_secs(30 * 24 * 3600);

/// A command first sent this long after its row's was belongs to another saga with the same id.
const SAME_SAGA_WITHIN: Duration = Duration::from_secs(3600);

/// What a step's row says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// An outside system is being asked to apply the step.
    Calling,
    Applied,
    Refused,
    /// An outside system is being asked to reverse it.
    Reversing,
    Blocked,
    /// Blocked, but an outside system that was called has not barred the key, and may yet apply the step.
    Watched,
    Undone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Answer {
    Success,
    Refusal,
    Blocked,
    Undone,
    NotFound,
    StillWorking,
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Run `apply`: a success makes the row applied, a refusal refused.
    Apply,
    /// Run `undo`: the row becomes undone.
    Reverse,
    /// Write a blocked row, and answer.
    Block(Answer),
    /// Answer, and change nothing.
    Say(Answer),
    /// Ask the outside system what became of the key. Then see [`learn`].
    LookUp,
    /// Ask the outside system to bar the key, unless it has applied the step. Then see [`learn`].
    Void,
    /// Run no handler: see [`settle`].
    Settle,
}

/// What an outside system has said of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Finding {
    Applied,
    Refused,
    /// It has not applied the step, and never will.
    Barred,
    /// To a void: it has nothing under the key, and makes no promise.
    Unbarred,
    Reversed,
    /// An empty look-up, or no answer.
    Inconclusive,
}

/// The table. `row` is `None` for a step that has none.
pub fn decide(row: Option<State>, intent: Intent) -> Action {
    use Action::{Apply, Block, LookUp, Reverse, Say, Void};
    use Answer::{Blocked, NotFound, Refusal, StillWorking, Success, Undone};

    #[rustfmt::skip]
    let [on_do, on_ask, on_block, on_undo] = match row {
        None                   => [Apply,             Say(NotFound), Block(Blocked), Block(Undone)],
        Some(State::Calling)   => [Say(StillWorking), LookUp,        Void,           Void],
        Some(State::Applied)   => [Say(Success),      Say(Success),  Say(Success),   Reverse],
        Some(State::Reversing) => [Say(StillWorking); 4],
        Some(State::Refused | State::Blocked | State::Watched | State::Undone)
                               => [Say(Refusal),      Say(Refusal),  Say(Blocked),   Say(Undone)],
    };
    match intent {
        Intent::Do => on_do,
        Intent::Ask => on_ask,
        Intent::Block => on_block,
        Intent::Undo => on_undo,
        Intent::Settle => Action::Settle,
    }
}

/// What a row becomes once an outside system has been heard.
///
/// The command that led to the call is then decided again, and a row that is still calling answers
/// `StillWorking`. A success that the sweep finds is sent as the answer to the step's `do`.
pub fn learn(row: State, finding: Finding) -> State {
    use State::{Applied, Blocked, Calling, Refused, Reversing, Undone, Watched};

    match (row, finding) {
        (Calling | Watched | Blocked, Finding::Applied) => Applied,
        (Calling, Finding::Refused) => Refused,
        (Calling | Watched, Finding::Barred) | (Watched, Finding::Refused) => Blocked,
        (Calling, Finding::Unbarred) => Watched,
        (Reversing | Applied, Finding::Reversed) => Undone,
        _ => row,
    }
}

/// What a row becomes when an operator has found its step `applied` or not, and the answer. For a step
/// with no undo, `Undone` is sent as its block's success, or else as its refusal.
pub fn settle(row: Option<State>, applied: bool) -> (State, Answer) {
    match (row, applied) {
        // It may be a copy that comes after the undo. A copy of that undo would then reverse the step twice.
        (Some(State::Undone), true) => (State::Undone, Answer::Undone),
        (Some(State::Reversing), true) => (State::Reversing, Answer::StillWorking),
        (_, true) => (State::Applied, Answer::Success),
        // An operator can't promise that a call which is under way will fail.
        (Some(State::Calling | State::Watched), false) => (State::Watched, Answer::Undone),
        (_, false) => (State::Undone, Answer::Undone),
    }
}

/// Whether the row, or its absence, says nothing about this command. Then the answer is `Expired`,
/// to every intent but `settle`. Both times are when the step was first sent.
pub fn expired(row: Option<Timestamp>, command: Timestamp, now: Timestamp) -> bool {
    match row {
        None => now.since(command) > PURGE_HORIZON,
        Some(row) => command.since(row) > SAME_SAGA_WITHIN,
    }
}
