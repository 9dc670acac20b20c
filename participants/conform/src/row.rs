//! The row that a correct participant would hold for a case.

use crate::command::{Age, Command, Delivery};
use sagastream_proto::Timestamp;
use sagastream_proto::protocol::{Action, Answer, State, decide, expired, settle};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    stored: Option<(State, Age)>,
    /// Whether the case's payload is one that the business refuses.
    is_refused: bool,
}

impl Row {
    pub(crate) fn absent(is_refused: bool) -> Self {
        Self { stored: None, is_refused }
    }

    pub(crate) fn state(self) -> Option<State> {
        self.stored.map(|(state, _)| state)
    }

    pub(crate) fn age(self) -> Age {
        self.stored.map_or(Age::Fresh, |(_, age)| age)
    }

    /// Moves the row on, and returns the answer that is due. An aborted command is due none.
    pub(crate) fn take(&mut self, command: Command) -> Option<Answer> {
        match command.delivery {
            Delivery::Aborted => None,
            Delivery::OtherApp | Delivery::OtherKey => Some(Self::absent(self.is_refused).follow(command)),
            Delivery::Once | Delivery::AtOnce => Some(self.follow(command)),
        }
    }

    fn follow(&mut self, command: Command) -> Answer {
        let now = Timestamp::now();
        let is_stale = expired(self.stored.map(|(_, age)| before(now, age)), before(now, command.age), now);
        let own = self.stored.filter(|_| !is_stale);
        let (state, answer) = match decide(self.state(), command.intent) {
            Action::Settle => settle(own.map(|(state, _)| state), command.applied == Some(true)),
            _ if is_stale => return Answer::Expired,
            Action::Say(answer) => return answer,
            Action::Apply if self.is_refused => (State::Refused, Answer::Refusal),
            Action::Apply => (State::Applied, Answer::Success),
            Action::Reverse => (State::Undone, Answer::Undone),
            Action::Block(answer) => (State::Blocked, answer),
            Action::LookUp | Action::Void => unreachable!("a case waits for each call to end"),
        };
        self.stored = Some((state, own.map_or(command.age, |(_, age)| age)));
        answer
    }
}

/// The `firstSentAt` of a command of this age.
pub(crate) fn before(now: Timestamp, age: Age) -> Timestamp {
    Timestamp::from_millis(now.millis().saturating_sub(age.duration().as_secs() * 1000))
}

/// As the protocol's table names its rows.
pub(crate) fn name(state: Option<State>) -> String {
    state.map_or("none".into(), |state| format!("{state:?}").to_lowercase())
}
