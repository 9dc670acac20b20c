//! The protocol table: what a command does, given its step's row.

use crate::{Intent, Timestamp};
use std::time::Duration;

/// A step that is older than this may have had a row that is gone. It outlasts a saga's retention.
const PURGE_HORIZON: Duration = Duration::from_secs(30 * 24 * 3600);

/// A command first sent this long after its row's was belongs to another saga with the same id.
const SAME_SAGA_WITHIN: Duration = Duration::from_secs(3600);

/// What a step's row says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// An outside system is being asked to apply the step.
    Calling,
    Applied,
    Refused,
    /// An outside system is being asked to reverse it.
    Reversing,
    Blocked,
    Undone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Success,
    Refusal,
    Blocked,
    Undone,
    NotFound,
    StillWorking,
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Run `apply`: a success makes the row applied, a refusal refused.
    Apply,
    /// Run `undo`: the row becomes undone.
    Reverse,
    /// Write a blocked row, and answer.
    Block(Answer),
    /// Answer, and change nothing.
    Say(Answer),
    Unsupported,
}

/// The table. `row` is `None` for a step that has none.
pub fn decide(row: Option<State>, intent: Intent) -> Action {
    use Action::{Apply, Block, Reverse, Say};
    use Answer::{Blocked, NotFound, Refusal, StillWorking, Success, Undone};

    #[rustfmt::skip]
    let [on_do, on_ask, on_block, on_undo] = match row {
        None                                    => [Apply,        Say(NotFound), Block(Blocked), Block(Undone)],
        Some(State::Calling | State::Reversing) => [Say(StillWorking); 4],
        Some(State::Applied)                    => [Say(Success), Say(Success),  Say(Success),   Reverse],
        Some(State::Refused)                    => [Say(Refusal), Say(Refusal),  Say(Blocked),   Say(Undone)],
        Some(State::Blocked | State::Undone)    => [Say(Refusal), Say(Refusal),  Say(Blocked),   Say(Undone)],
    };
    match intent {
        Intent::Do => on_do,
        Intent::Ask => on_ask,
        Intent::Block => on_block,
        Intent::Undo => on_undo,
        Intent::Settle => Action::Unsupported,
    }
}

/// Whether the row, or its absence, says nothing about this command. Then the answer is `Expired`,
/// whatever the intent. Both times are when the step was first sent.
pub fn expired(row: Option<Timestamp>, command: Timestamp, now: Timestamp) -> bool {
    match row {
        None => now.since(command) > PURGE_HORIZON,
        Some(row) => command.since(row) > SAME_SAGA_WITHIN,
    }
}
