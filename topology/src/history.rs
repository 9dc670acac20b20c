//! What has happened to a saga, in a few bytes an entry. `description` puts it into words.

use crate::definition::Answer;
use crate::progress::Incident;
use crate::saga::Position;
use sagastream_proto::{Envelope, Intent, Timestamp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::time::Duration;

/// The most entries that a saga's history holds. Those that changed nothing are dropped first.
pub const MAX_HISTORY_ENTRIES: usize = 100;

const MAX_REASON_BYTES: usize = 500;
const MAX_AUTHOR_BYTES: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct History {
    pub started_at: Timestamp,
    pub entries: SmallVec<[Entry; 4]>,
    pub dropped: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Entry {
    since_start_ms: u64,
    pub event: Event,
    pub acts: Acts,
    /// Where the event left the saga.
    pub position: Position,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
        what: Expected,
    },
    /// It fell due while the processor was away, and has a fresh deadline.
    Renewed {
        step: u8,
        what: Expected,
    },
    Admitted {
        step: u8,
    },
    QueuedLong {
        step: u8,
    },
    Cancelled,
    /// The saga was turning back already, or has had this very request.
    CancelIgnored,
    /// An outside event.
    Received {
        step: u8,
        is_refusal: bool,
    },
    Unused {
        step: u8,
        is_refusal: bool,
        why: Misfit,
    },
    ReceivedBeforeStart,
    Operated {
        operation: Operation,
        note: Box<Note>,
    },
    /// A refusal that cannot turn the saga back, so that nothing else keeps its reason.
    Refused {
        step: u8,
        reason: Box<str>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Expected {
    Reply(Intent),
    Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Operation {
    Retry { step: Option<u8> },
    Resolve { step: u8, applied: bool },
    Abandon,
}

/// Who gave an operator's command, and why.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Note {
    pub author: Box<str>,
    pub reason: Box<str>,
}

/// Why a message doesn't count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Misfit {
    Duplicate,
    NotAwaited,
    WrongTopic,
    /// Its `causationId` is a command that cannot have this answer.
    WrongCommand,
    /// It has no `causationId`, and several steps have its type.
    Ambiguous,
    /// It is about a key that the step no longer uses.
    EarlierKey,
}

/// What one event led to, in order.
pub(crate) type Acts = SmallVec<[Act; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Act {
    Sent(u8, Intent),
    Published,
    Queued(u8),
    Skipped(u8),
    Listened(u8),
    Parked,
    RefusedCancel,
    Opened(u8, Incident),
    Closed(u8),
}

/// A message's `reason`, short enough to keep.
pub(crate) fn cut_reason(message: &Envelope<'_>) -> Box<str> {
    cut(message.reason.as_deref(), MAX_REASON_BYTES)
}

fn cut(text: Option<&str>, max_bytes: usize) -> Box<str> {
    let text = text.unwrap_or_default().trim();
    text[..text.floor_char_boundary(max_bytes)].into()
}

impl Note {
    pub(crate) fn of(operation: &Envelope<'_>) -> Self {
        Self { author: cut(operation.author.as_deref(), MAX_AUTHOR_BYTES), reason: cut_reason(operation) }
    }
}

impl Entry {
    /// Whether the saga's story can be told without it.
    fn is_incidental(&self) -> bool {
        match self.event {
            Event::Ignored { .. }
            | Event::IgnoredStranger
            | Event::CancelIgnored
            | Event::Unused { .. }
            | Event::Renewed { .. }
            | Event::Answered { answer: Answer::StillWorking, .. } => true,
            Event::TimedOut { step, what: Expected::Reply(intent) } => {
                *self.acts == [Act::Sent(step, intent)]
            }
            Event::Cancelled => *self.acts == [Act::RefusedCancel],
            _ => false,
        }
    }
}

impl Default for History {
    fn default() -> Self {
        Self::new(Timestamp::from_millis(0))
    }
}

impl History {
    pub(crate) fn new(started_at: Timestamp) -> Self {
        Self { started_at, entries: SmallVec::new(), dropped: 0 }
    }

    pub(crate) fn push(&mut self, now: Timestamp, event: Event, acts: Acts, position: Position) {
        if self.entries.len() >= MAX_HISTORY_ENTRIES {
            let worth = |entry: &Entry| match entry.event {
                _ if entry.is_incidental() => 0,
                Event::Started => 3,
                Event::Operated { .. } => 2,
                _ => 1,
            };
            let least = (0..self.entries.len()).min_by_key(|&index| worth(&self.entries[index]));
            self.entries.remove(least.unwrap_or_default());
            self.dropped = self.dropped.saturating_add(1);
        }
        // A saga can move to an instance whose clock is behind; its history stays in order.
        let latest_ms = self.entries.last().map_or(0, |entry| entry.since_start_ms);
        let since_start_ms = now.millis().saturating_sub(self.started_at.millis()).max(latest_ms);
        self.entries.push(Entry { since_start_ms, event, acts, position });
    }

    pub(crate) fn time_of(&self, entry: &Entry) -> Timestamp {
        self.started_at + Duration::from_millis(entry.since_start_ms)
    }
}
