//! A step that calls an outside system, which the test controls.

use crate::participant::{TYPES, note};
use parking_lot::Mutex;
use sagastream_kit::{Error, Found, Message, Outcome, OutsideStep, Result, Transaction, Types};
use sagastream_stack::wait_for;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// How the outside system treats one saga's key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Mood {
    /// `apply` never returns. A void bars the key if this says so.
    Hangs {
        bars: bool,
    },
    /// Every call times out.
    Down,
    /// Every call is told to wait so long.
    Busy(Duration),
    /// Every call fails.
    Broken,
    Knows(Found),
}

pub(crate) fn success() -> Mood {
    Mood::Knows(Found::Outcome(Outcome::Applied(br#"{"receipt":7}"#.into())))
}

pub(crate) fn refusal() -> Mood {
    Mood::Knows(Found::Outcome(Outcome::Refused("no".into())))
}

/// With no mood for a saga, it applies or refuses as the payload says. Clones share the system.
#[derive(Clone, Default)]
pub(crate) struct Remote(Arc<Mutex<HashMap<String, Key>>>);

#[derive(Default)]
struct Key {
    mood: Option<Mood>,
    calls: Vec<&'static str>,
}

impl Remote {
    pub(crate) fn set(&self, saga: &str, mood: impl Into<Option<Mood>>) {
        self.0.lock().entry(saga.into()).or_default().mood = mood.into();
    }

    pub(crate) fn calls(&self, saga: &str) -> Vec<&'static str> {
        self.0.lock().get(saga).map(|key| key.calls.clone()).unwrap_or_default()
    }

    pub(crate) fn count(&self, saga: &str, call: &str) -> usize {
        self.calls(saga).iter().filter(|made| **made == call).count()
    }

    /// Waits until a call has been made so many times.
    pub(crate) async fn called(&self, saga: &str, call: &str, times: usize) -> anyhow::Result<()> {
        wait_for(call, async || Ok((self.count(saga, call) >= times).then_some(()))).await
    }

    fn receive(&self, call: &'static str, command: &Message) -> Result<Option<Mood>> {
        let mut keys = self.0.lock();
        let key = keys.entry(command.saga_id().into()).or_default();
        key.calls.push(call);
        match &key.mood {
            Some(Mood::Down) => Err(Error::unavailable("it timed out")),
            Some(Mood::Busy(wait)) => Err(Error::unavailable_for("it is busy", *wait)),
            Some(Mood::Broken) => Err(Error::failed("it broke")),
            mood => Ok(mood.clone()),
        }
    }
}

impl OutsideStep for Remote {
    fn types(&self) -> Types {
        TYPES
    }

    fn check(&self, _: &Message) -> Result<()> {
        Ok(())
    }

    async fn apply(&self, command: &Message) -> Result<Outcome> {
        match self.receive("apply", command)? {
            Some(Mood::Knows(Found::Outcome(outcome))) => Ok(outcome),
            Some(_) => std::future::pending().await,
            None if command.json::<String>()? == "refuse" => Ok(Outcome::Refused("no".into())),
            None => Ok(Outcome::Applied(br#"{"receipt":7}"#.into())),
        }
    }

    async fn look_up(&self, command: &Message) -> Result<Found> {
        Ok(match self.receive("look up", command)? {
            Some(Mood::Knows(found)) => found,
            _ => Found::Nothing,
        })
    }

    async fn void(&self, command: &Message) -> Result<Found> {
        Ok(match self.receive("void", command)? {
            Some(Mood::Knows(found)) => found,
            Some(Mood::Hangs { bars: false }) => Found::Nothing,
            _ => Found::Barred,
        })
    }

    async fn undo(&self, command: &Message) -> Result<()> {
        self.receive("undo", command).map(drop)
    }

    async fn record(
        &self,
        tx: &mut Transaction,
        applied: &[(&Message, &[u8])],
        undone: &[&Message],
    ) -> Result<()> {
        let applied = applied.iter().map(|(command, _)| format!("do {}", command.saga_id()));
        let undone = undone.iter().map(|command| format!("undo {}", command.saga_id()));
        for what in applied.chain(undone).collect::<Vec<_>>() {
            note(tx, what).await?;
        }
        Ok(())
    }
}
