//! What a case can send.

use sagastream_proto::Intent;
use sagastream_proto::protocol::PURGE_HORIZON;
use std::fmt;
use std::time::Duration;

/// When a command says that its step was first sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Age {
    Fresh,
    /// Long enough ago that a fresh command is of another saga.
    Hours,
    NearlyPurged,
    Purged,
}

impl Age {
    pub(crate) fn duration(self) -> Duration {
        const DAY: Duration = Duration::from_hours(24);
        match self {
            Self::Fresh => Duration::ZERO,
            Self::Hours => Duration::from_hours(2),
            Self::NearlyPurged => PURGE_HORIZON - DAY,
            Self::Purged => PURGE_HORIZON + DAY,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Once,
    /// A copy to each partition, so that every instance of the participant gets one.
    AtOnce,
    Aborted,
    /// For a row that differs from the case's own only in its `app`.
    OtherApp,
    /// For a row that differs from the case's own only in its `idempotencyKey`.
    OtherKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Command {
    pub(crate) intent: Intent,
    /// Of a `settle`.
    pub(crate) applied: Option<bool>,
    pub(crate) age: Age,
    pub(crate) delivery: Delivery,
}

impl Command {
    pub(crate) const DO: Self = Self::new(Intent::Do, None);
    pub(crate) const ASK: Self = Self::new(Intent::Ask, None);
    pub(crate) const BLOCK: Self = Self::new(Intent::Block, None);
    pub(crate) const UNDO: Self = Self::new(Intent::Undo, None);
    pub(crate) const SETTLE_TRUE: Self = Self::new(Intent::Settle, Some(true));
    pub(crate) const SETTLE_FALSE: Self = Self::new(Intent::Settle, Some(false));

    /// The table's columns.
    pub(crate) const ALL: [Self; 6] =
        [Self::DO, Self::ASK, Self::BLOCK, Self::UNDO, Self::SETTLE_TRUE, Self::SETTLE_FALSE];

    const fn new(intent: Intent, applied: Option<bool>) -> Self {
        Self { intent, applied, age: Age::Fresh, delivery: Delivery::Once }
    }

    pub(crate) fn aged(self, age: Age) -> Self {
        Self { age, ..self }
    }

    pub(crate) fn delivered(self, delivery: Delivery) -> Self {
        Self { delivery, ..self }
    }

    pub(crate) fn column(self) -> String {
        match self.applied {
            Some(applied) => format!("settle {applied}"),
            None => self.intent.name().into(),
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.column())?;
        match self.age.duration().as_secs() / 3600 {
            0 => {}
            hours @ ..48 => write!(out, " first sent {hours} hours ago")?,
            hours => write!(out, " first sent {} days ago", hours / 24)?,
        }
        out.write_str(match self.delivery {
            Delivery::Once => "",
            Delivery::AtOnce => " on each partition at once",
            Delivery::Aborted => " in an aborted transaction",
            Delivery::OtherApp => " under another app",
            Delivery::OtherKey => " under another idempotencyKey",
        })
    }
}
