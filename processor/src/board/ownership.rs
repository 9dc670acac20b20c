//! Which tasks are the instance's, and how those that do not run get to run.

use super::slot::{Phase, Slot};
use super::{Board, State, Ticket};
use crate::Machine;
use crate::changelog::Position;
use crate::log::Generation;
use crate::restore::{Restore, Turn};
use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

/// How long a task that is to move may take over its last transaction.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(2);

/// How an instance's tasks stand.
pub(crate) struct Census {
    pub is_member: bool,
    pub owned: usize,
    pub running: usize,
    pub standby: usize,
    /// The tasks that must be restored before the instance is ready.
    pub awaited: usize,
    pub records_left: i64,
    /// Why one of those waits for Kafka.
    pub obstacle: Option<String>,
}

/// One task, as one instance sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskReport {
    pub task: u32,
    pub phase: TaskPhase,
    /// Of its changelog, as far as is known.
    pub records_left: i64,
    /// Why it waits for Kafka.
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskPhase {
    Running,
    /// It is this instance's, and does not run yet.
    Restoring,
    Standby,
    /// It is not this instance's, which keeps no copy either.
    Elsewhere,
}

impl<M: Machine> State<M> {
    /// The generation and the set of tasks change together: a task that was revoked must never be committed
    /// under a generation in which it has another owner, which Kafka would accept.
    fn enter(&mut self, generation: Option<Generation>) {
        // Under a new member id, or after a generation that it missed, others may have run its tasks.
        let follows = |(old, new): (&Arc<Generation>, &Generation)| {
            old.member_id == new.member_id && (old.number..=old.number + 1).contains(&new.number)
        };
        if !self.generation.as_ref().zip(generation.as_ref()).is_some_and(follows) {
            self.slots.iter_mut().filter(|slot| slot.owned).for_each(Slot::close);
        }
        self.generation = generation.map(Arc::new);
    }

    /// The closed task that is next, and how long until it is due. A takeover goes before a standby's round.
    fn next_restore(&self, now: Timestamp) -> Option<(Duration, usize)> {
        let closed = self.slots.iter().enumerate().filter_map(|(index, slot)| {
            let Phase::Closed { due_at, .. } = slot.phase else { return None };
            (slot.owned || self.is_standby).then_some((slot.pause_left(now)?, !slot.owned, due_at, index))
        });
        closed.min().map(|(pause, .., index)| (pause, index))
    }
}

impl<M: Machine> Board<M> {
    /// Records a rebalance, in which `tasks` have come or gone.
    pub(crate) fn rebalance(&self, generation: Option<Generation>, tasks: &[u32], owned: bool) {
        let mut state = self.state.lock();
        state.enter(generation);
        for slot in state.slots.iter_mut().filter(|slot| tasks.contains(&slot.ticket.task)) {
            slot.owned = owned;
            slot.close();
        }
        self.change.notify_all();
        self.wake_a_worker(state);
    }

    /// Lets the transactions of tasks that are to move end, so that the tasks which share those are not put in
    /// doubt. In `generation` the tasks must have no other owner. Call [`Board::rebalance`] next.
    pub(crate) fn wind_down(&self, generation: Option<Generation>, tasks: &[u32]) {
        let mut state = self.state.lock();
        state.enter(generation);
        let moves = |slot: &Slot<M>| tasks.contains(&slot.ticket.task);
        for slot in state.slots.iter_mut().filter(|slot| moves(slot)) {
            slot.owned = false;
        }
        let is_busy = |state: &mut State<M>| {
            state.slots.iter().any(|slot| moves(slot) && matches!(slot.phase, Phase::Leased))
        };
        self.room.wait_while_for(&mut state, is_busy, HANDOVER_PATIENCE);
    }

    /// Has every task restored anew.
    pub(crate) fn close_all(&self) {
        self.state.lock().slots.iter_mut().filter(|slot| slot.owned).for_each(Slot::close);
        self.change.notify_all();
    }

    /// Sleeps until a restore may be due, or for `longest`. Says whether to go on.
    pub(crate) fn wait_for_restores(&self, longest: Duration) -> bool {
        let mut state = self.state.lock();
        let pause = state.next_restore(Timestamp::now()).map_or(longest, |(pause, _)| pause);
        if !state.stopping && !pause.is_zero() {
            self.change.wait_for(&mut state, pause);
        }
        !state.stopping
    }

    /// A restore that is due, which is the caller's until it calls [`Board::end_turn`].
    pub(crate) fn take_restore(&self, now: Timestamp) -> Option<Box<Restore>> {
        let mut state = self.state.lock();
        let (_, index) = state.next_restore(now).filter(|(pause, _)| pause.is_zero())?;
        let slot = &mut state.slots[index];
        match std::mem::replace(&mut slot.phase, Phase::Restoring) {
            Phase::Closed { restore: Some(restore), .. } => Some(restore),
            _ => Some(Restore::new(slot.ticket, slot.owned)),
        }
    }

    pub(crate) fn end_turn(&self, ticket: Ticket, turn: Turn<M>, now: Timestamp) {
        let mut state = self.state.lock();
        state.slots[ticket.task as usize].phase = Phase::closed_until(now);
        if let Some(slot) = state.current(ticket) {
            (slot.is_warm, slot.records_left) = match &turn {
                Turn::Paused(restore, _) => (slot.is_warm || restore.is_stuck(now), restore.records_left()),
                Turn::CaughtUp(_) | Turn::Ready(_) => (true, 0),
            };
            match turn {
                Turn::Paused(restore, pause) => {
                    slot.phase = Phase::Closed { restore: Some(restore), due_at: now + pause }
                }
                Turn::CaughtUp(pause) => slot.phase = Phase::closed_until(now + pause),
                Turn::Ready(task) => {
                    slot.inputs = Some(task.positions().into());
                    slot.put_back(task, now);
                }
            }
        }
        self.wake_a_worker(state);
    }

    /// Whether the instance could take any task over at once, or does not aim to.
    pub(crate) fn is_warm(&self) -> bool {
        let state = self.state.lock();
        !state.is_standby || state.slots.iter().all(|slot| slot.is_warm)
    }

    pub(crate) fn census(&self) -> Census {
        let state = self.state.lock();
        let count = |test: &dyn Fn(&Slot<M>) -> bool| state.slots.iter().filter(|slot| test(slot)).count();
        let is_awaited = |slot: &Slot<M>| {
            if slot.owned { slot.inputs.is_none() } else { state.is_standby && !slot.is_warm }
        };
        Census {
            is_member: state.generation.is_some() && !state.stopping,
            owned: count(&|slot| slot.owned),
            running: count(&|slot| slot.owned && slot.inputs.is_some()),
            standby: count(&|slot| !slot.owned && state.is_standby),
            awaited: count(&is_awaited),
            records_left: state.slots.iter().map(|slot| slot.records_left).sum(),
            obstacle: state.slots.iter().filter(|slot| is_awaited(slot)).find_map(Slot::obstacle),
        }
    }

    pub(crate) fn reports(&self) -> Vec<TaskReport> {
        let state = self.state.lock();
        let report = |slot: &Slot<M>| TaskReport {
            task: slot.ticket.task,
            phase: match slot.owned {
                true if slot.inputs.is_some() => TaskPhase::Running,
                true => TaskPhase::Restoring,
                false if state.is_standby => TaskPhase::Standby,
                false => TaskPhase::Elsewhere,
            },
            records_left: slot.records_left,
            obstacle: slot.obstacle(),
        };
        state.slots.iter().map(report).collect()
    }

    /// Each running task, with each of its inputs at the offset that it has committed.
    pub(crate) fn positions(&self) -> Vec<(u32, Vec<Position>)> {
        let positions = |slot: &Slot<M>| {
            let inputs = slot.inputs.as_ref()?.iter().zip(&slot.offsets);
            Some((
                slot.ticket.task,
                inputs.map(|(input, &offset)| Position { offset, ..input.clone() }).collect(),
            ))
        };
        self.state.lock().slots.iter().filter_map(positions).collect()
    }
}
