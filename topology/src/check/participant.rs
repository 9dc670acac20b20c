//! The model of one step's participant, and of the network between it and the saga.
//!
//! The participant follows [`protocol`]'s table. The network only ever grows: a message that was sent can
//! arrive at any later moment, any number of times, or never. That one rule is every order, delay, duplicate
//! and loss.

use sagastream_proto::Intent;
use sagastream_proto::protocol::{self, Action, Answer, Finding, State};

/// What a command asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Verb {
    Do,
    Ask,
    Block,
    Undo,
    SettleApplied,
    SettleNotApplied,
}

/// All that the machine can tell from a command's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Age {
    Current,
    /// An undo that was sent before a success came.
    Crossed,
    /// Not one of the attempts that the saga awaits.
    Outdated,
    /// Sent under a key that the step no longer uses.
    FormerKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Command {
    pub verb: Verb,
    pub age: Age,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reply {
    pub to: Command,
    pub answer: Answer,
}

const VERBS: [Verb; 6] =
    [Verb::Do, Verb::Ask, Verb::Block, Verb::Undo, Verb::SettleApplied, Verb::SettleNotApplied];
const AGES: [Age; 4] = [Age::Current, Age::Crossed, Age::Outdated, Age::FormerKey];
const ANSWERS: [Answer; 7] = [
    Answer::Success,
    Answer::Refusal,
    Answer::Blocked,
    Answer::Undone,
    Answer::NotFound,
    Answer::StillWorking,
    Answer::Expired,
];

impl Verb {
    pub(super) fn new(intent: Intent, applied: bool) -> Self {
        match intent {
            Intent::Do => Self::Do,
            Intent::Ask => Self::Ask,
            Intent::Block => Self::Block,
            Intent::Undo => Self::Undo,
            Intent::Settle if applied => Self::SettleApplied,
            Intent::Settle => Self::SettleNotApplied,
        }
    }

    pub(super) fn intent(self) -> Intent {
        match self {
            Self::Do => Intent::Do,
            Self::Ask => Intent::Ask,
            Self::Block => Intent::Block,
            Self::Undo => Intent::Undo,
            Self::SettleApplied | Self::SettleNotApplied => Intent::Settle,
        }
    }
}

/// A set of commands or of replies: a word for each age, and in it a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Messages([u64; AGES.len()]);

impl Messages {
    /// A command takes the bit of its first answer.
    fn of(Command { verb, age }: Command, answer: Answer) -> Self {
        let answer = ANSWERS.iter().take_while(|&&other| other != answer).count();
        let mut set = Self::default();
        set.0[age as usize] = 1 << (verb as usize * ANSWERS.len() + answer);
        set
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|age| self.0[age] | other.0[age]))
    }

    fn includes(self, other: Self) -> bool {
        self.union(other) == self
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Reply> {
        self.0.into_iter().zip(AGES).flat_map(|(word, age)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|&rest| rest != 0).map(move |rest| {
                let bit = rest.trailing_zeros() as usize;
                Reply {
                    to: Command { verb: VERBS[bit / ANSWERS.len()], age },
                    answer: ANSWERS[bit % ANSWERS.len()],
                }
            })
        })
    }

    /// The same messages, none of them younger than `age`.
    fn aged(mut self, age: Age) -> Self {
        for younger in 0..age as usize {
            self.0[age as usize] |= std::mem::take(&mut self.0[younger]);
        }
        self
    }
}

/// What the saga's side does that bears on one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Contact {
    /// `key` numbers the step's idempotency keys.
    Sent {
        verb: Verb,
        key: u8,
    },
    Heard(Reply),
    /// Every command so far is now at least this old.
    Aged(Age),
    /// The event that the step waits for has come.
    Prompted,
    /// An operator says whether the step is applied, which is taken as true.
    Resolved {
        applied: bool,
    },
    /// An operator lets the effect of an incident stand.
    Accepted,
}

/// Something that a participant does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Act {
    /// It reads a command, and its row becomes `row`. With no answer, it has called an outside system.
    Handle { command: Command, row: Option<State>, answer: Option<Answer> },
    /// It hears from an outside system.
    Learn(Finding),
}

/// An effect that an outside system applied after the participant had said that there was none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Surprise {
    #[default]
    None,
    /// The success is in the participant's outbox or on its way, and the saga cannot know yet.
    Unheard,
    Heard,
    Accepted,
}

/// One way that things may stand for one step, outside the saga.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Participant {
    pub row: Option<State>,
    pub surprise: Surprise,
    /// A key was given up for another while its effect stood, or could still come.
    pub orphaned: bool,
    pub prompted: bool,
    key: u8,
    commands: Messages,
    pub replies: Messages,
}

impl Participant {
    pub(super) fn effect_stands(&self) -> bool {
        matches!(self.row, Some(State::Applied | State::Reversing))
    }

    /// Whether everything that can follow from `other` can follow from this.
    pub(super) fn covers(&self, other: &Self) -> bool {
        Self { commands: other.commands, replies: other.replies, ..*self } == *other
            && self.replies.includes(other.replies)
            && self.commands.includes(other.commands)
    }

    /// An order that puts equal sets of participants in equal lists.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let Self { row, surprise, orphaned, prompted, key, commands, replies } = *self;
        (row.map(|row| row as u8), surprise, orphaned, prompted, key, commands, replies)
    }

    /// `None` if the saga has heard a reply that this participant never gave.
    pub(super) fn after(mut self, contact: Contact) -> Option<Self> {
        match contact {
            Contact::Sent { verb, key } => {
                if key != self.key {
                    let is_spent = matches!(self.row, Some(State::Refused | State::Blocked | State::Undone));
                    self = Self {
                        orphaned: self.orphaned || !is_spent && self.commands != Messages::default(),
                        prompted: self.prompted,
                        key,
                        replies: self.replies.aged(Age::FormerKey),
                        ..Self::default()
                    };
                }
                self.commands =
                    self.commands.union(Messages::of(Command { verb, age: Age::Current }, ANSWERS[0]));
            }
            Contact::Heard(Reply { to, answer }) if !self.replies.includes(Messages::of(to, answer)) => {
                return None;
            }
            Contact::Heard(Reply { answer, .. }) => {
                if answer == Answer::Success && self.surprise == Surprise::Unheard {
                    self.surprise = Surprise::Heard;
                }
            }
            Contact::Aged(age) => {
                (self.commands, self.replies) = (self.commands.aged(age), self.replies.aged(age))
            }
            Contact::Resolved { applied } => {
                (self.row, self.surprise) = (Some(protocol::settle(self.row, applied).0), Surprise::None);
                self.prompted |= applied;
            }
            Contact::Accepted => self.surprise = Surprise::Accepted,
            Contact::Prompted => self.prompted = true,
        }
        Some(self)
    }

    /// Everything that the participant can do next, the most ordinary first.
    pub(super) fn acts(&self) -> Vec<Act> {
        let mut acts = Vec::new();
        self.commands.iter().for_each(|sent| self.read(sent.to, &mut acts));
        let findings: &[_] = match self.row {
            Some(State::Calling) => &[Finding::Applied, Finding::Refused],
            Some(State::Watched) => &[Finding::Applied, Finding::Barred],
            Some(State::Reversing) => &[Finding::Reversed],
            _ => &[],
        };
        acts.extend(findings.iter().copied().map(Act::Learn));
        acts
    }

    fn read(&self, command: Command, acts: &mut Vec<Act>) {
        let mut may = |row, answer| acts.push(Act::Handle { command, row, answer });
        match protocol::decide(self.row, command.verb.intent()) {
            Action::Apply => {
                may(Some(State::Applied), Some(Answer::Success));
                may(Some(State::Refused), Some(Answer::Refusal));
                may(Some(State::Calling), None);
            }
            Action::Reverse => {
                may(Some(State::Undone), Some(Answer::Undone));
                may(Some(State::Reversing), None);
            }
            Action::Block(answer) => may(Some(State::Blocked), Some(answer)),
            Action::Say(answer) => may(self.row, Some(answer)),
            // A look-up that finds something is `Learn`, and then the command again.
            Action::LookUp => may(self.row, Some(Answer::StillWorking)),
            Action::Void => {
                may(self.row, Some(Answer::StillWorking));
                for finding in [Finding::Barred, Finding::Unbarred] {
                    may(self.row.map(|row| protocol::learn(row, finding)), None);
                }
            }
            Action::Settle => {
                let (row, answer) = protocol::settle(self.row, command.verb == Verb::SettleApplied);
                return may(Some(row), Some(answer));
            }
        }
        // Any command can be so late that its row has been purged.
        may(self.row, Some(Answer::Expired));
    }

    pub(super) fn doing(mut self, act: Act) -> Self {
        match act {
            Act::Handle { command, row, answer } => {
                self.row = row;
                if let Some(answer) = answer {
                    self.replies = self.replies.union(Messages::of(command, answer));
                }
            }
            Act::Learn(finding) => {
                if self.row == Some(State::Watched) && self.surprise == Surprise::None {
                    self.surprise = Surprise::Unheard;
                }
                self.row = self.row.map(|row| protocol::learn(row, finding));
            }
        }
        if !self.effect_stands() && self.surprise != Surprise::Accepted {
            self.surprise = Surprise::None;
        }
        self
    }
}
