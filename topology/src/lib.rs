//! Saga definitions and the pure state machine that runs them.
//!
//! A [`Definition`] is read from TOML. A [`Machine`] holds an application's definitions, and applies one
//! [`Input`] at a time to one [`Saga`]. It has no I/O, clock or randomness: the same inputs at the same
//! times give the same state and the same messages, ids included.

mod alert;
mod builder;
mod check;
mod definition;
mod description;
mod driver;
mod effects;
mod gates;
mod graph;
mod history;
mod inbox;
mod machine;
mod message_id;
mod payload;
mod plan;
mod progress;
mod rejection;
mod saga;
mod schema;
mod standing;

pub use alert::{Alert, AlertKind, Sending};
pub use builder::{BuildError, DefinitionBuilder, StepBuilder};
pub use check::{Report, Unsafe, check};
pub use definition::{Contract, Definition, DefinitionError, StoredError, Version, parse_duration};
pub use description::{
    Awaited, AwaitedEvent, Description, Explanation, Held, HistoryEntry, Holdings, OpenIncident, Queued,
    Sent, StepOutline, StepPhase, StepState,
};
pub use driver::{Conversation, Driver, Message};
pub use effects::{Applied, Effects, Input, Tally};
pub use gates::{Gates, LONG_QUEUE_WAIT};
pub use history::MAX_HISTORY_ENTRIES;
pub use machine::{Action, Machine, Prospect, SetupError, Verb};
pub use payload::MAX_PAYLOAD_BYTES;
pub use rejection::Rejection;
pub use saga::{Saga, Status};
pub use schema::JSON_SCHEMA;
pub use standing::{Cause, Label, Standing};

#[cfg(doctest)]
#[doc = include_str!("../../docs/sagas.md")]
struct Manual;
