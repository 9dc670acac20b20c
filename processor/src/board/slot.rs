//! The life cycle of one task on one instance.

use super::{Query, Route, Ticket};
use crate::Machine;
use crate::changelog::Position;
use crate::inbox::Inbox;
use crate::restore::Restore;
use crate::task::Task;
use sagastream_proto::Timestamp;
use std::sync::Arc;
use std::time::Duration;

/// No restore pauses for longer, so a later time means that the clock was set back.
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub(super) enum Phase<M: Machine> {
    /// It does not run. Its restore, or its standby's next round, goes on at that time.
    Closed {
        restore: Option<Box<Restore>>,
        due_at: Timestamp,
    },
    /// A restorer has it.
    Restoring,
    Idle(Box<Task<M>>),
    /// A worker has it.
    Leased,
}

impl<M: Machine> Phase<M> {
    pub(super) fn closed_until(due_at: Timestamp) -> Self {
        Self::Closed { restore: None, due_at }
    }
}

pub(super) struct Slot<M: Machine> {
    pub ticket: Ticket,
    pub owned: bool,
    pub phase: Phase<M>,
    /// Whether the store has caught up with the changelog since the instance started.
    pub is_warm: bool,
    /// As of its restore's last turn.
    pub records_left: i64,
    /// Present while the task runs.
    pub inputs: Option<Arc<[Position]>>,
    /// How far it has got in each of those, as of its last transaction.
    pub offsets: Vec<i64>,
    pub inbox: Inbox,
    pub queued_bytes: usize,
    pub queries: Vec<Query<M>>,
    /// Whether the task needs a step even without input.
    pub wants_step: bool,
    pub first_deadline: Option<Timestamp>,
    pub awaits_barrier: bool,
}

impl<M: Machine> Slot<M> {
    pub(super) fn new(task: u32) -> Self {
        Self {
            ticket: Ticket { task, epoch: 0 },
            owned: false,
            phase: Phase::closed_until(Timestamp::default()),
            is_warm: false,
            records_left: 0,
            inputs: None,
            offsets: Vec::new(),
            inbox: Inbox::default(),
            queued_bytes: 0,
            queries: Vec::new(),
            wants_step: false,
            first_deadline: None,
            awaits_barrier: false,
        }
    }

    /// Starts a new epoch. A thread that has the task keeps it until it gives it back.
    pub(super) fn close(&mut self) {
        let ticket = Ticket { epoch: self.ticket.epoch + 1, ..self.ticket };
        let closed = Self { ticket, owned: self.owned, is_warm: self.is_warm, ..Self::new(ticket.task) };
        let old = std::mem::replace(self, closed);
        if matches!(old.phase, Phase::Restoring | Phase::Leased) {
            self.phase = old.phase;
        }
    }

    /// How long until its restore is due, if it is closed.
    pub(super) fn pause_left(&self, now: Timestamp) -> Option<Duration> {
        let Phase::Closed { due_at, .. } = self.phase else { return None };
        Some(Some(due_at.since(now)).filter(|&left| left <= MAX_PAUSE).unwrap_or_default())
    }

    /// Why its restore waits for Kafka, if it does.
    pub(super) fn obstacle(&self) -> Option<String> {
        let Phase::Closed { restore, .. } = &self.phase else { return None };
        restore.as_ref()?.obstacle()
    }

    pub(super) fn route(&self) -> Option<Route> {
        Some(Route { ticket: self.ticket, inputs: self.inputs.clone()? })
    }

    pub(super) fn has_work(&self) -> bool {
        self.owned
            && matches!(self.phase, Phase::Idle(_))
            && (self.wants_step || !self.inbox.is_empty() || !self.queries.is_empty())
    }

    pub(super) fn put_back(&mut self, task: Box<Task<M>>, now: Timestamp) {
        (self.wants_step, self.first_deadline) = (task.wants_step(now), task.first_deadline());
        self.offsets.clear();
        self.offsets.extend(task.positions().iter().map(|position| position.offset));
        self.phase = Phase::Idle(task);
    }
}
