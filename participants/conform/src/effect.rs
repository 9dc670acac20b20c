//! What a case has done to the user's business, going by the answers that came, right or wrong.

use crate::command::{Age, Command};
use sagastream_proto::Intent;
use sagastream_proto::protocol::Answer;

/// An [`Age`] is that of the command which made it so. Whatever reverses it must have the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Effect {
    #[default]
    None,
    /// A `do` has had no outcome.
    InDoubt(Age),
    Standing(Age),
    /// A `settle` has marked the row applied, and no handler ran. An `undo` would reverse what was never done.
    Claimed(Age),
}

impl Effect {
    pub(crate) fn sent(&mut self, command: Command) {
        if (*self, command.intent) == (Self::None, Intent::Do) {
            *self = Self::InDoubt(command.age);
        }
    }

    /// `is` says whether the reply has the type of that answer.
    pub(crate) fn answered(&mut self, command: Command, is: impl Fn(Answer) -> bool) {
        *self = match (*self, command.intent) {
            (Self::None | Self::InDoubt(_), Intent::Do) if is(Answer::Success) => Self::Standing(command.age),
            (Self::InDoubt(_), Intent::Do) if is(Answer::Refusal) || is(Answer::Expired) => Self::None,
            (Self::InDoubt(_) | Self::Standing(_), Intent::Undo) if is(Answer::Undone) => Self::None,
            (Self::None, Intent::Settle) if is(Answer::Success) => Self::Claimed(command.age),
            (Self::Claimed(_), Intent::Settle) if is(Answer::Undone) => Self::None,
            (effect, _) => effect,
        };
    }

    /// The command that takes it back.
    pub(crate) fn reversal(self) -> Option<Command> {
        match self {
            Self::None => None,
            Self::InDoubt(age) | Self::Standing(age) => Some(Command::UNDO.aged(age)),
            Self::Claimed(age) => Some(Command::SETTLE_FALSE.aged(age)),
        }
    }

    pub(crate) fn remnant(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::InDoubt(_) => Some("may be applied, now or later"),
            Self::Standing(_) => Some("applied"),
            Self::Claimed(_) => Some("settled as applied, with no effect made"),
        }
    }
}
