//! What goes into the machine, and what comes out of it.

use sagastream_proto::{Envelope, Timestamp};
use std::time::Duration;

/// One thing that happens to a saga.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// A record from the application's request topic.
    Request(&'a Envelope<'a>),
    /// A participant's answer. `topic` is where the participant wrote it, even if it was forwarded since.
    Reply { topic: &'a str, envelope: &'a Envelope<'a> },
    /// A record from the application's operations topic.
    Operation(&'a Envelope<'a>),
    /// [`Gates::next_admitted`](crate::Gates::next_admitted) has named this saga.
    Admitted,
    /// Time has passed. Afterwards the saga's deadline is later than `now`, or it has none.
    Deadline {
        /// When the caller last came back from being away: a restart, a takeover or a broker outage.
        resumed_at: Timestamp,
    },
}

/// Whether an input changed the saga, which must then be stored along with the effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Applied {
    Changed,
    Unchanged,
}

/// Takes what the machine gives out.
pub trait Effects {
    /// Publishes `envelope` on `topic`, keyed by its saga id.
    fn send(&mut self, topic: &str, envelope: &Envelope<'_>);

    fn tally(&mut self, tally: Tally);

    /// A step's participant has answered after this long, or with no `step` the saga has ended.
    fn time(&mut self, _saga: &str, _step: Option<&str>, _took: Duration) {}
}

/// Something worth counting. `tally as usize` is its place in [`Tally::ALL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tally {
    Started,
    Completed,
    Compensated,
    Parked,
    /// A parked saga went on.
    Unparked,
    /// A command had no answer by its deadline, or an outside event did not come.
    TimedOut,
    /// A finished saga was forgotten, at the end of its retention.
    Expired,
    DuplicateStart,
    /// A reply was a duplicate, or out of place.
    ReplyIgnored,
    /// A reply was for another application.
    ReplySkipped,
    Abandoned,
    /// A cancel was taken up. With the pivot in flight, it may still be refused.
    Cancelled,
    CancelRefused,
    IncidentOpened,
    IncidentClosed,
    /// A `do` had to wait for room at its participant.
    Queued,
    /// It has waited for [`LONG_QUEUE_WAIT`](crate::LONG_QUEUE_WAIT).
    QueuedLong,
    /// An outside event was a duplicate, or of no more use.
    EventIgnored,
    /// An operator's command was carried out.
    Operated,
    /// A participant was asked what became of a step.
    Asked,
}

impl Tally {
    pub const ALL: [Self; 20] = [
        Self::Started,
        Self::Completed,
        Self::Compensated,
        Self::Parked,
        Self::Unparked,
        Self::TimedOut,
        Self::Expired,
        Self::DuplicateStart,
        Self::ReplyIgnored,
        Self::ReplySkipped,
        Self::Abandoned,
        Self::Cancelled,
        Self::CancelRefused,
        Self::IncidentOpened,
        Self::IncidentClosed,
        Self::Queued,
        Self::QueuedLong,
        Self::EventIgnored,
        Self::Operated,
        Self::Asked,
    ];

    /// In snake case, for a metric's label.
    pub fn name(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Completed => "completed",
            Self::Compensated => "compensated",
            Self::Parked => "parked",
            Self::Unparked => "unparked",
            Self::TimedOut => "timed_out",
            Self::Expired => "expired",
            Self::DuplicateStart => "duplicate_start",
            Self::ReplyIgnored => "reply_ignored",
            Self::ReplySkipped => "reply_skipped",
            Self::Abandoned => "abandoned",
            Self::Cancelled => "cancelled",
            Self::CancelRefused => "cancel_refused",
            Self::IncidentOpened => "incident_opened",
            Self::IncidentClosed => "incident_closed",
            Self::Queued => "queued",
            Self::QueuedLong => "queued_long",
            Self::EventIgnored => "event_ignored",
            Self::Operated => "operated",
            Self::Asked => "asked",
        }
    }
}
