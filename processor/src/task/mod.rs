//! One task: the machine's states for one share of the keys. It turns input into the contents of a
//! transaction, and knows nothing of Kafka's clients or of threads.

mod detours;
mod queries;
#[cfg(test)]
mod tests;

use crate::cache::{Cache, Handle};
use crate::changelog::{CHECKPOINT_KEY, Checkpoint, Position};
use crate::inbox::{CaughtUp, Inbox, Item, Record};
use crate::outputs::{Address, Outputs};
use crate::program::Program;
use crate::store::{Progress, Store};
use crate::{Error, Input, Machine, format};
use queries::Watchers;
use sagastream_proto::{Envelope, Timestamp};
use sagastream_transport::telemetry::with_causes;
use std::sync::Arc;
use std::time::Duration;

/// A task takes no more input once it has put this much into a transaction.
pub(crate) const MAX_STEP_BYTES: usize = 4 << 20;
/// Or once it has read this much state, as small messages that change nothing can make it do.
const MAX_STEP_READ_BYTES: usize = 4 * MAX_STEP_BYTES;
const MAX_STEP_TIMERS: usize = 5_000;

/// A state that is not over reaches the store once it has been left alone for one or two of these.
const STORE_INTERVAL: Duration = Duration::from_millis(500);
const MAX_CACHE_BYTES: usize = 8 << 20;

pub(crate) struct Task<M: Machine> {
    number: u32,
    program: Arc<Program<M>>,
    cache: Cache<M>,
    queues: M::Queues,
    watchers: Watchers<M>,
    /// The positions to commit next. The first is of the task's own partition of `forwarded`.
    checkpoint: Checkpoint,
    /// Where the changelog ended when it was restored, until the first step.
    restored_to: Option<i64>,
    /// The indexes of the positions that have moved since the last transaction.
    moved: Vec<usize>,
    /// Deadlines up to this time may fire: every message written before it has been read.
    caught_up_as_of: Timestamp,
    resumed_at: Timestamp,
    /// The changelog up to the last commit, and up to the last write to the store.
    logged: Option<Progress>,
    settling: Option<Progress>,
    stored_at: Timestamp,
    /// About how many bytes of states the transaction under way will log.
    changed_bytes: usize,
}

impl<M: Machine> Task<M> {
    /// The store must hold the task's changelog up to `restored_to`. The first step commits `checkpoint`, which
    /// tells the other instances who the owner is.
    pub(crate) fn open(
        number: u32,
        program: Arc<Program<M>>,
        store: Store,
        checkpoint: Checkpoint,
        restored_to: i64,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let (cache, mut queues) = (Cache::new(number, store), M::Queues::default());
        cache.visit_queued(|key, state| program.machine.recall(&mut queues, key, state, now))?;
        Ok(Self {
            number,
            program,
            cache,
            queues,
            watchers: Watchers::new(),
            moved: (0..checkpoint.inputs.len()).collect(),
            checkpoint,
            restored_to: Some(restored_to),
            caught_up_as_of: Timestamp::default(),
            resumed_at: now,
            logged: None,
            settling: None,
            stored_at: now,
            changed_bytes: 0,
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    pub(crate) fn positions(&self) -> &[Position] {
        &self.checkpoint.inputs
    }

    /// Runs the machine on as much of `inbox` as fits a transaction, then on the timers that are due,
    /// then on the keys whose turn in a queue has come.
    /// Once `outputs` is committed call [`Task::committed`]; if it may not be, drop the task.
    pub(crate) fn step(
        &mut self,
        inbox: &mut Inbox,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        let before_bytes = outputs.len_bytes();
        let max_cache_bytes = self.cache.len_bytes() + MAX_STEP_READ_BYTES;
        self.changed_bytes = 0;
        let has_room = |task: &Self, outputs: &Outputs| {
            outputs.len_bytes() - before_bytes + task.changed_bytes < MAX_STEP_BYTES
                && task.cache.len_bytes() < max_cache_bytes
        };

        while has_room(self, outputs)
            && let Some(item) = inbox.pop()
        {
            match item {
                Item::Record(record) => self.take_record(record, now, outputs)?,
                Item::Skipped { input, to_offset } => self.advance(input, to_offset),
                Item::CaughtUp(CaughtUp { as_of, brokers_back_at }) => {
                    self.caught_up_as_of = as_of;
                    self.resumed_at = self.resumed_at.max(brokers_back_at);
                }
            }
        }
        // If the clock was set back, deadlines that are set from now on must not count as passed.
        self.caught_up_as_of = self.caught_up_as_of.min(now);
        if self.has_due_timers() {
            for handle in self.cache.take_due(self.caught_up_as_of, MAX_STEP_TIMERS)? {
                if has_room(self, outputs) {
                    self.prompt(handle, Input::Deadline { resumed_at: self.resumed_at }, now, outputs)?;
                } else {
                    self.cache.postpone(handle);
                }
            }
        }
        while has_room(self, outputs)
            && let Some(key) = M::next_admitted(&mut self.queues, now)
        {
            let handle = self.cache.load(&key)?;
            self.prompt(handle, Input::Admitted, now, outputs)?;
        }
        self.log(outputs, before_bytes);
        Ok(())
    }

    fn take_record(
        &mut self,
        record: Record<'_>,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        self.advance(record.input, record.offset + 1);
        outputs.consumed += 1;
        let envelope = match Envelope::decode(record.encoding, record.value) {
            Ok(envelope) => Envelope { occurred_at: envelope.occurred_at.or(record.written_at), ..envelope },
            Err(error) => {
                self.dead_letter(&record, None, error.to_string(), now, outputs);
                return Ok(());
            }
        };
        let owner = self.program.layout.task_of(&envelope.saga_id);
        if owner != self.number {
            self.forward(&record, &envelope.saga_id, owner, now, outputs);
            return Ok(());
        }
        let handle = self.cache.load(&envelope.saga_id)?;
        let topic = record
            .origin
            .as_ref()
            .map_or(&self.checkpoint.inputs[record.input].topic, |origin| &origin.topic);
        let (key, state) = self.cache.get_mut(handle);
        match self.program.machine.apply(
            &mut self.queues,
            key,
            state,
            Input::Message { topic, envelope: &envelope, trace: record.trace },
            now,
            outputs,
        ) {
            Ok(true) => self.changed_bytes += self.cache.mark_changed(handle) + record.value.len(),
            Ok(false) => {}
            Err(rejection) => {
                self.dead_letter(&record, Some(&envelope.saga_id), with_causes(&rejection), now, outputs)
            }
        }
        Ok(())
    }

    /// Gives the machine an input of the task's own making.
    fn prompt(
        &mut self,
        handle: Handle,
        input: Input<'_>,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        let (key, state) = self.cache.get_mut(handle);
        let changed = (self.program.machine.apply(&mut self.queues, key, state, input, now, outputs))
            .map_err(|rejection| Error::Corrupt(format!("{key:?} cannot go on: {rejection}")))?;
        // A deadline must be logged even if it moved nothing, or its timer would be forgotten.
        if changed || matches!(input, Input::Deadline { .. }) {
            self.changed_bytes += self.cache.mark_changed(handle);
        }
        Ok(())
    }

    fn advance(&mut self, input: usize, offset: i64) {
        self.checkpoint.inputs[input].offset = offset;
        if !self.moved.contains(&input) {
            self.moved.push(input);
        }
    }

    /// Adds the changed states, the checkpoint and the offsets, unless the step did nothing.
    fn log(&mut self, outputs: &mut Outputs, before_bytes: usize) {
        let changelog = &self.program.layout.changelog;
        let address = |is_checkpoint| Address {
            partition: Some(self.number.cast_signed()),
            is_checkpoint,
            ..Address::default()
        };
        self.cache.log_changes(|key, fill| {
            self.watchers.stir(key);
            outputs.write(changelog, key.as_bytes(), address(false), fill)
        });
        if self.moved.is_empty() && outputs.len_bytes() == before_bytes {
            return;
        }
        outputs
            .write(changelog, CHECKPOINT_KEY, address(true), |value| format::encode(&self.checkpoint, value));
        outputs.first_offsets.extend(self.restored_to.take().map(|offset| (self.number, offset)));
        // Kafka fences a former owner only by the offsets that it sends, so timers alone repeat one.
        if self.moved.is_empty() {
            self.moved.push(0);
        }
        outputs.offsets.extend(self.moved.drain(..).map(|input| self.checkpoint.inputs[input].clone()));
    }

    /// Ends a step. `checkpoint_offset` is where the step's checkpoint landed, if it wrote one.
    pub(crate) fn committed(&mut self, checkpoint_offset: Option<i64>, now: Timestamp) -> Result<(), Error> {
        if let Some(offset) = checkpoint_offset {
            self.logged =
                Some(Progress { lineage: Some(self.checkpoint.lineage), offset, caught_up_at: now });
        }
        self.answer_stirred()?;
        self.cache.write_over()?;
        if self.store_is_due(now) || self.cache.len_bytes() > MAX_CACHE_BYTES {
            self.watchers.forget_abandoned();
            self.cache.write_settled(self.settling.as_ref())?;
            (self.settling, self.stored_at) = (self.logged.take(), now);
        }
        Ok(())
    }

    /// Whether a step would do anything, even with no input.
    pub(crate) fn wants_step(&self, now: Timestamp) -> bool {
        !self.moved.is_empty()
            || self.has_due_timers()
            || M::has_admissions(&self.queues, now)
            || self.store_is_due(now)
    }

    fn store_is_due(&self, now: Timestamp) -> bool {
        let unstored = !self.cache.is_empty() || self.logged.is_some() || self.settling.is_some();
        // Either way round, since the clock may have been set back.
        unstored && now.since(self.stored_at).max(self.stored_at.since(now)) >= STORE_INTERVAL
    }

    fn has_due_timers(&self) -> bool {
        self.first_deadline().is_some_and(|deadline| deadline <= self.caught_up_as_of)
    }

    /// No deadline comes before this time.
    pub(crate) fn first_deadline(&self) -> Option<Timestamp> {
        self.cache.first_deadline()
    }
}
