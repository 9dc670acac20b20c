//! The checks on what has been committed. They go by the log alone.

use super::TASKS;
use super::kafka::{Broker, Committed};
use super::witness::{Cause, NOTES, Note, PROGRAM};
use crate::changelog::CHECKPOINT_KEY;
use crate::format;
use crate::store::Store;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use sagastream_proto::{Encoding, Envelope, Timestamp, topics};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::ControlFlow;

#[derive(Default)]
pub(super) struct Audit {
    /// Of everything that has been committed, and when.
    pub digest: u64,
    sagas: BTreeMap<Bytes, Story>,
    /// The messages that have not taken effect, by id.
    waiting: BTreeMap<u32, Waiting>,
    messages: u32,
    output_ids: BTreeSet<String>,
}

#[derive(Default)]
struct Story {
    /// The hash of its state after the last note.
    state: Option<u64>,
    /// Every form that it has had in the changelog.
    logged: Vec<Bytes>,
    has_started: bool,
    outcome: Option<String>,
}

struct Waiting {
    saga: Bytes,
    /// When it reached a partition of its saga's task.
    arrived_at: Option<Timestamp>,
}

impl Audit {
    /// Gives the id for a message that is about to be written.
    pub(super) fn expect(&mut self, saga: Bytes, arrived_at: Option<Timestamp>) -> u32 {
        self.messages += 1;
        self.waiting.insert(self.messages, Waiting { saga, arrived_at });
        self.messages
    }

    /// Checks what has been committed since the last call, and returns the commands among it.
    pub(super) fn follow(&mut self, broker: &mut Broker) -> Result<Vec<Envelope<'static>>> {
        let (layout, mut commands) = (&PROGRAM.layout, Vec::new());
        for Committed { topic, partition, record } in std::mem::take(&mut broker.committed) {
            // A checkpoint's lineage is not drawn from the seed. Only its sameness and its length matter.
            let is_checkpoint = record.key == CHECKPOINT_KEY;
            let value = if is_checkpoint { &[][..] } else { record.value.as_deref().unwrap_or_default() };
            let facts = (self.digest, broker.now, &topic, partition, value);
            self.digest = foldhash::quality::FixedState::default().hash_one(facts);
            if is_checkpoint || topic == layout.dead_letters || topic == topics::alerts(&layout.app) {
                continue;
            } else if topic == NOTES {
                self.take_note(&record.key, format::decode(value)?, broker)?;
            } else if topic == layout.changelog {
                self.sagas.entry(record.key).or_default().logged.extend(record.value);
            } else if topic == layout.forwarded {
                let id = Envelope::decode(Encoding::Json, value)?.message_id.parse()?;
                let first = self.waiting.get_mut(&id).filter(|waiting| waiting.arrived_at.is_none());
                first.with_context(|| format!("exactly once: message {id} is forwarded twice"))?.arrived_at =
                    Some(broker.now);
                broker.note("audit", "forwarded");
            } else {
                commands.extend(self.take_output(record.key, Envelope::decode(Encoding::Json, value)?)?);
            }
        }
        Ok(commands)
    }

    fn take_note(&mut self, saga: &Bytes, note: Note, broker: &mut Broker) -> Result<()> {
        let (story, cause) = (self.sagas.entry(saga.clone()).or_default(), note.cause);
        if broker.prints_events {
            println!("{:>14} {saga:?} takes {cause:?}", "");
        }
        ensure!(
            note.before == story.state,
            "exactly once: {saga:?} took {cause:?} in a state that was not its last"
        );
        story.state = note.after;
        story.has_started |= note.has_started;
        match cause {
            Cause::Message(id) => {
                ensure!(self.waiting.remove(&id).is_some(), "exactly once: {saga:?} took message {id} twice")
            }
            Cause::Deadline(due) => {
                let was_there = |waiting: &Waiting| waiting.arrived_at.is_some_and(|at| Some(at) < due);
                let missed =
                    self.waiting.iter().find(|(_, waiting)| waiting.saga == saga && was_there(waiting));
                let missed = missed.map(|(id, _)| id);
                ensure!(missed.is_none(), "deadlines: one of {saga:?} passed over message {missed:?}");
                broker.note("audit", "a deadline passed");
            }
            Cause::Admitted => {}
        }
        Ok(())
    }

    fn take_output(&mut self, saga: Bytes, output: Envelope<'_>) -> Result<Option<Envelope<'static>>> {
        let kind = &*output.kind;
        ensure!(
            self.output_ids.insert(output.message_id.to_string()),
            "outputs: {saga:?} sent a {kind} twice"
        );
        if kind.starts_with("Order") {
            let earlier = self.sagas.entry(saga.clone()).or_default().outcome.replace(kind.to_owned());
            ensure!(earlier.is_none(), "outputs: {saga:?} ended as {earlier:?}, and again as {kind}");
        }
        Ok(output.intent.is_some().then(|| output.into_owned()))
    }

    pub(super) fn check_store(&self, store: &Store) -> Result<()> {
        let mut stray = None;
        for task in 0..TASKS {
            store.visit_states(task, &mut |key, value| {
                if !self.sagas.get(key).is_some_and(|story| story.logged.iter().rev().any(|had| had == value))
                {
                    stray = Some(Bytes::copy_from_slice(key));
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        ensure!(stray.is_none(), "stores: one holds a state of {stray:?} that was never committed");
        Ok(())
    }

    /// A message that has not taken effect, or else a saga that has not ended.
    pub(super) fn unfinished(&self) -> Option<String> {
        let message = self.waiting.keys().next().map(|id| format!("message {id} has not taken effect"));
        message.or_else(|| {
            let (saga, _) =
                self.sagas.iter().find(|(_, story)| story.has_started && story.outcome.is_none())?;
            Some(format!("{saga:?} has not ended"))
        })
    }

    pub(super) fn outcome(&self, saga: &str) -> Option<&str> {
        self.sagas.get(saga.as_bytes())?.outcome.as_deref()
    }
}
