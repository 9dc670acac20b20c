//! The cases that a step is put through.

use crate::command::{Age, Command, Delivery};
use crate::row::{self, Row};
use sagastream_proto::Intent;
use sagastream_proto::protocol::State;
use sagastream_topology::Contract;

const ROWS: [Option<State>; 5] =
    [None, Some(State::Applied), Some(State::Refused), Some(State::Blocked), Some(State::Undone)];

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) name: String,
    /// Whether it takes the payload that is refused.
    pub(crate) is_refused: bool,
    /// Brings the row about.
    pub(crate) set_up: Vec<Command>,
    pub(crate) subject: Vec<Command>,
}

impl Case {
    fn new(name: String, set_up: Vec<Command>, subject: Command) -> Self {
        Self { name, is_refused: false, set_up, subject: vec![subject] }
    }

    pub(crate) fn is_race(&self) -> bool {
        self.subject.iter().any(|command| command.delivery == Delivery::AtOnce)
    }

    /// Whether a correct participant makes the step's effect in it, counting the `do` that ends each case.
    pub(crate) fn applies(&self) -> bool {
        let mut row = Row::absent(self.is_refused);
        self.set_up.iter().chain(&self.subject).chain([&Command::DO]).any(|&command| {
            let before = row.state();
            row.take(command);
            command.intent == Intent::Do && before.is_none() && row.state() == Some(State::Applied)
        })
    }
}

/// The name of a cell of the table, and of the case for it.
pub(crate) fn cell(state: Option<State>, command: Command) -> String {
    format!("{}: {command}", row::name(state))
}

/// Every case whose commands the step takes.
pub(crate) fn all(contract: Contract<'_>) -> Vec<Case> {
    let mut cases = table(contract);
    cases.extend(old_rows());
    cases.push(aborted(contract.takes(Intent::Ask).then_some(Command::ASK)));
    cases.extend(harmless(contract).into_iter().flat_map(neighbours));
    cases.extend(races());
    cases.retain(|case| case.set_up.iter().chain(&case.subject).all(|it| contract.takes(it.intent)));
    cases
}

/// A command that leaves a row and has no effect, if the step takes one.
pub(crate) fn harmless(contract: Contract<'_>) -> Option<Command> {
    [Command::BLOCK, Command::UNDO, Command::SETTLE_FALSE].into_iter().find(|it| contract.takes(it.intent))
}

fn table(contract: Contract<'_>) -> Vec<Case> {
    let case = |state: Option<State>, command: Command| {
        let set_up = match state {
            None => vec![],
            // After a real `do` this would strand the effect: an undone row never runs `undo`.
            Some(State::Applied) if command == Command::SETTLE_FALSE => vec![Command::SETTLE_TRUE],
            Some(State::Applied | State::Refused) => vec![Command::DO],
            Some(State::Blocked) if contract.takes(Intent::Block) => vec![Command::BLOCK],
            Some(State::Blocked) => vec![Command::UNDO],
            Some(_) if contract.takes(Intent::Undo) => vec![Command::DO, Command::UNDO],
            Some(_) => vec![Command::SETTLE_FALSE],
        };
        Case { is_refused: state == Some(State::Refused), ..Case::new(cell(state, command), set_up, command) }
    };
    ROWS.into_iter().flat_map(|state| Command::ALL.map(|command| case(state, command))).collect()
}

fn old_rows() -> Vec<Case> {
    let purged = Command::ALL.map(|command| command.aged(Age::Purged));
    let forgotten = [Command::DO.aged(Age::NearlyPurged)].into_iter().chain(purged);
    let reused = Command::ALL.map(|command| {
        // A `settle` replaces the row, and would strand the effect of one that was applied.
        let earlier = if command.intent == Intent::Settle { Command::SETTLE_FALSE } else { Command::DO };
        Case::new(format!("of an earlier saga: {command}"), vec![earlier.aged(Age::Hours)], command)
    });
    forgotten.map(|command| Case::new(cell(None, command), vec![], command)).chain(reused).collect()
}

fn aborted(ask: Option<Command>) -> Case {
    let command = Command::DO.delivered(Delivery::Aborted);
    let mut case = Case::new(cell(None, command), vec![], command);
    // It follows on the same partition, so a participant that reads the aborted command has done so by then.
    case.subject.push(ask.unwrap_or(Command::DO));
    case
}

fn races() -> Vec<Case> {
    let race = |state, set_up, command: Command| {
        let command = command.delivered(Delivery::AtOnce);
        Case::new(cell(state, command), set_up, command)
    };
    let first = race(None, vec![], Command::DO);
    // This race matters most, and a missing lock can survive a round by luck.
    let [second, third] =
        [2, 3].map(|round| Case { name: format!("{}, round {round}", first.name), ..first.clone() });
    vec![
        first,
        second,
        third,
        race(None, vec![], Command::BLOCK),
        race(None, vec![], Command::UNDO),
        race(Some(State::Applied), vec![Command::DO], Command::UNDO),
    ]
}

/// Another row, however like its name, does not stop the step.
fn neighbours(bar: Command) -> [Case; 2] {
    [Delivery::OtherApp, Delivery::OtherKey].map(|delivery| {
        let bar = bar.delivered(delivery);
        let name = format!("none: do after {bar}");
        Case { name, is_refused: false, set_up: vec![], subject: vec![bar, Command::DO] }
    })
}
