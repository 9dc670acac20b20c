//! What can happen to a saga.

use super::participant::{Contact, Reply};
use crate::Saga;
use smallvec::{SmallVec, smallvec};

/// The bits of a run's troubles that are no step's.
const CANCEL: u64 = 1 << 62;
const FULL_QUEUES: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Move {
    pub cause: Cause,
    /// Other sagas hold every place at the gates, so that a `do` has to queue.
    pub is_crowded: bool,
}

/// One thing that happens to the saga.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cause {
    /// Before the start: it will leave out this optional step's input.
    Omit {
        step: u8,
    },
    Start,
    Cancel,
    Event {
        step: u8,
        refuses: bool,
    },
    Reply {
        step: u8,
        reply: Reply,
    },
    Timeout {
        step: u8,
    },
    /// A timeout that fell due while the processor was away.
    Resume {
        step: u8,
    },
    /// This queued step's turn comes.
    Admit {
        step: u8,
    },
    Operate(Operation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Retry { step: u8 },
    Resolve { step: u8, applied: bool },
    Abandon,
}

impl Cause {
    fn step_bit(self) -> u64 {
        match self {
            Self::Start | Self::Cancel | Self::Operate(Operation::Abandon) => 0,
            Self::Omit { step }
            | Self::Event { step, .. }
            | Self::Reply { step, .. }
            | Self::Timeout { step }
            | Self::Resume { step }
            | Self::Admit { step }
            | Self::Operate(Operation::Retry { step } | Operation::Resolve { step, .. }) => 1 << step,
        }
    }
}

impl Move {
    /// The troubles that it counts as, a bit for each. `smooth` is what happens if all goes well.
    pub(super) fn troubles(self, smooth: Option<Cause>) -> u64 {
        let own = match self.cause {
            cause if Some(cause) == smooth => 0,
            Cause::Start | Cause::Operate(Operation::Abandon) => 0,
            Cause::Cancel => CANCEL,
            // The step that it overtakes has been slow.
            cause => cause.step_bit() | smooth.map_or(0, Cause::step_bit),
        };
        own | if self.is_crowded { FULL_QUEUES } else { 0 }
    }

    /// What it says of a step, whatever the saga makes of it.
    pub(super) fn contacts(self, saga: Option<&Saga>) -> SmallVec<[(u8, Contact); 4]> {
        match self.cause {
            Cause::Reply { step, reply } => smallvec![(step, Contact::Heard(reply))],
            Cause::Event { step, refuses: false } => smallvec![(step, Contact::Prompted)],
            Cause::Operate(Operation::Resolve { step, applied }) => {
                let accepts = applied && saga.is_some_and(|saga| saga.step(step).has_incident());
                let contacts =
                    [Contact::Resolved { applied }].into_iter().chain(accepts.then_some(Contact::Accepted));
                contacts.map(|contact| (step, contact)).collect()
            }
            _ => SmallVec::new(),
        }
    }
}
