//! What has happened to a saga, in a few bytes an entry. `description` puts it into words.

use crate::definition::Answer;
use crate::saga::Position;
use sagastream_proto::{Intent, Timestamp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::time::Duration;

/// The most entries that a saga's history holds. Those that changed nothing are dropped first.
pub const MAX_HISTORY_ENTRIES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct History {
    pub started_at: Timestamp,
    pub entries: SmallVec<[Entry; 4]>,
    pub dropped: u32,
}

/// The commands that one event led to, by step.
pub(crate) type Sent = SmallVec<[(u8, Intent); 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Entry {
    since_start_ms: u64,
    pub event: Event,
    pub sent: Sent,
    /// Where the event left the saga.
    pub position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Event {
    Started,
    Answered {
        step: u8,
        answer: Answer,
    },
    /// A reply that changed nothing.
    Ignored {
        step: u8,
        answer: Answer,
        why: Misfit,
    },
    /// A reply whose `causationId` is none of this saga's commands.
    IgnoredStranger,
    TimedOut {
        step: u8,
        intent: Intent,
        then: Sequel,
    },
}

/// Why a reply doesn't count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Misfit {
    Duplicate,
    NotAwaited,
    WrongTopic,
    /// Its `causationId` is a command that cannot have this answer.
    WrongCommand,
    /// It has no `causationId`, and several steps have its type.
    Ambiguous,
}

/// What came of a missed deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Sequel {
    Renewed,
    Resent,
    Parked,
    TurnedBack,
}

impl Event {
    /// Whether the saga's story can be told without it.
    fn is_incidental(self) -> bool {
        matches!(
            self,
            Self::Ignored { .. }
                | Self::IgnoredStranger
                | Self::Answered { answer: Answer::StillWorking, .. }
                | Self::TimedOut { then: Sequel::Renewed | Sequel::Resent, .. }
        )
    }
}

impl History {
    pub(crate) fn new(started_at: Timestamp) -> Self {
        Self { started_at, entries: SmallVec::new(), dropped: 0 }
    }

    pub(crate) fn push(&mut self, now: Timestamp, event: Event, sent: Sent, position: Position) {
        if self.entries.len() >= MAX_HISTORY_ENTRIES {
            let after_the_start = 1;
            let oldest = self.entries.iter().position(|entry| entry.event.is_incidental());
            self.entries.remove(oldest.unwrap_or(after_the_start));
            self.dropped = self.dropped.saturating_add(1);
        }
        // A saga can move to an instance whose clock is behind; its history stays in order.
        let latest_ms = self.entries.last().map_or(0, |entry| entry.since_start_ms);
        let since_start_ms = now.millis().saturating_sub(self.started_at.millis()).max(latest_ms);
        self.entries.push(Entry { since_start_ms, event, sent, position });
    }

    pub(crate) fn time_of(&self, entry: &Entry) -> Timestamp {
        self.started_at + Duration::from_millis(entry.since_start_ms)
    }
}
