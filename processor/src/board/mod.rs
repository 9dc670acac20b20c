//! Where an instance's threads meet: the life cycle of each task, and what waits for it.
//!
//! A task is with at most one thread at a time. Whatever ends an owner's right to its state (a
//! revocation, a commit in doubt) starts a new epoch, and anything from an older epoch is dropped.

mod ownership;
mod slot;

pub(crate) use ownership::Census;
pub use ownership::{TaskPhase, TaskReport};

use crate::changelog::Position;
use crate::inbox::{Batch, CaughtUp, Inbox};
use crate::log::Generation;
use crate::pace::{Load, Pace};
use crate::task::Task;
use crate::{Error, Machine};
use parking_lot::{Condvar, Mutex, MutexGuard};
use sagastream_proto::Timestamp;
use slot::{Phase, Slot};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// The fetcher waits while this much input is queued.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// No further task joins a transaction that has this much input. A larger one saves the brokers little, and costs
/// memory.
const MAX_LEASED_BYTES: usize = 512 << 10;
/// For each task. While Kafka is away every worker may be waiting for it, and then none is answered.
const MAX_QUEUED_QUERIES: usize = 1024;

/// Before a task that was in doubt is restored, so that a transaction which can never commit is not tried
/// without end.
const DOUBT_PAUSE: Duration = Duration::from_millis(100);

/// One task during one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub task: u32,
    epoch: u64,
}

/// A reading of one key's committed state, which is repeated after each change until `answer` says that it has
/// seen enough. It is dropped unanswered if its task stops.
pub(crate) struct Query<M: Machine> {
    pub key: String,
    pub answer: Answer<M>,
    /// Gone once nobody waits for the answer.
    pub asker: Weak<()>,
}

type Answer<M> = Box<dyn FnMut(&M, Option<&<M as Machine>::State>) -> bool + Send>;

/// A task in a worker's hands.
pub(crate) struct Lease<M: Machine> {
    ticket: Ticket,
    pub task: Box<Task<M>>,
    pub inbox: Inbox,
    pub queries: Vec<Query<M>>,
}

/// A running task's inputs, at the positions where it started.
#[derive(Clone)]
pub(crate) struct Route {
    pub ticket: Ticket,
    pub inputs: Arc<[Position]>,
}

/// Asks the fetcher to tell a task when it has read up to `ends`, one offset for each input.
pub(crate) struct Barrier {
    pub ticket: Ticket,
    pub ends: Vec<i64>,
    pub caught_up: CaughtUp,
}

struct State<M: Machine> {
    slots: Vec<Slot<M>>,
    /// Absent until the instance has joined its group, and while it is outside.
    generation: Option<Arc<Generation>>,
    /// Whether it follows the changelogs of the tasks that it does not own.
    is_standby: bool,
    barriers: Vec<Barrier>,
    /// Where the next worker starts looking, so that every task gets its turn.
    turn: usize,
    pace: Pace,
    /// How many workers hold leases, and when the latest took them.
    transactions: usize,
    leased_at: Instant,
    stopping: bool,
    failure: Option<Error>,
}

impl<M: Machine> State<M> {
    fn current(&mut self, ticket: Ticket) -> Option<&mut Slot<M>> {
        Some(&mut self.slots[ticket.task as usize]).filter(|slot| slot.ticket == ticket)
    }

    fn has_work(&self) -> bool {
        self.generation.is_some()
            && self.slots.iter().any(Slot::has_work)
            && self.pace.may_begin(&self.load())
    }

    fn load(&self) -> Load {
        Load {
            transactions: self.transactions,
            since_last_began: self.leased_at.elapsed(),
            ready_bytes: self.slots.iter().filter(|slot| slot.has_work()).map(|slot| slot.queued_bytes).sum(),
            queued_bytes: self.slots.iter().map(|slot| slot.queued_bytes).sum(),
        }
    }
}

pub(crate) struct Board<M: Machine> {
    state: Mutex<State<M>>,
    /// Workers wait here, and are woken in turn.
    work: Condvar,
    /// Whoever waits for workers to give tasks back waits here.
    room: Condvar,
    /// The other threads sleep here, until a task closes or the instance stops.
    change: Condvar,
    stopped: watch::Sender<bool>,
}

impl<M: Machine> Board<M> {
    pub(crate) fn new(tasks: u32, pace: Pace, is_standby: bool) -> Self {
        let slots = (0..tasks).map(Slot::new).collect();
        let state = State {
            slots,
            generation: None,
            is_standby,
            barriers: Vec::new(),
            turn: 0,
            pace,
            transactions: 0,
            leased_at: Instant::now(),
            stopping: false,
            failure: None,
        };
        Self {
            state: Mutex::new(state),
            work: Condvar::new(),
            room: Condvar::new(),
            change: Condvar::new(),
            stopped: watch::Sender::new(false),
        }
    }

    fn wake_a_worker(&self, state: MutexGuard<'_, State<M>>) {
        let has_work = state.has_work();
        drop(state);
        if has_work {
            self.work.notify_one();
        }
    }

    /// The running tasks, and the barriers set since the last call.
    pub(crate) fn routes(&self) -> (Vec<Route>, Vec<Barrier>) {
        let mut state = self.state.lock();
        let routes = state.slots.iter().filter_map(Slot::route).collect();
        (routes, std::mem::take(&mut state.barriers))
    }

    /// Queues input, each batch with whether it passes its task's barrier. Then waits for room.
    pub(crate) fn deliver(&self, batches: impl Iterator<Item = (Ticket, Batch, bool)>) {
        let mut state = self.state.lock();
        for (ticket, batch, passes_barrier) in batches {
            if let Some(slot) = state.current(ticket) {
                slot.awaits_barrier &= !passes_barrier;
                slot.queued_bytes += batch.len_bytes();
                slot.inbox.push(batch);
            }
        }
        while !state.stopping && state.load().queued_bytes > MAX_QUEUED_BYTES {
            self.work.notify_one();
            self.room.wait_for(&mut state, Duration::from_millis(100));
        }
        self.wake_a_worker(state);
    }

    /// Queues a query, or drops it if the task does not run here or has too many.
    pub(crate) fn ask(&self, task: u32, query: Query<M>) {
        let mut state = self.state.lock();
        let slot = &mut state.slots[task as usize];
        if slot.inputs.is_some() && slot.queries.len() < MAX_QUEUED_QUERIES {
            slot.queries.push(query);
        }
        self.wake_a_worker(state);
    }

    /// Wakes the idle tasks that want a step, and returns those that need a barrier before
    /// their timers can fire.
    pub(crate) fn tick(&self, now: Timestamp) -> Vec<Route> {
        let mut state = self.state.lock();
        let mut overdue = Vec::new();
        for slot in &mut state.slots {
            slot.wants_step |= matches!(&slot.phase, Phase::Idle(task) if task.wants_step(now));
            if !slot.awaits_barrier && slot.first_deadline.is_some_and(|deadline| deadline <= now) {
                overdue.extend(slot.route());
            }
        }
        self.wake_a_worker(state);
        overdue
    }

    pub(crate) fn set_barrier(&self, barrier: Barrier) {
        let mut state = self.state.lock();
        if let Some(slot) = state.current(barrier.ticket) {
            slot.awaits_barrier = true;
            state.barriers.push(barrier);
        }
    }

    /// Waits for tasks with work, and takes them, or a share if there is enough for several workers.
    /// `None` means stop.
    pub(crate) fn lease(&self) -> Option<Vec<Lease<M>>> {
        let mut state = self.state.lock();
        self.work.wait_while(&mut state, |state| !state.stopping && !state.has_work());
        (!state.stopping).then(|| self.take_leases(state))
    }

    /// The same without waiting, and whatever the pace.
    #[cfg(test)]
    pub(crate) fn try_lease(&self) -> Option<Vec<Lease<M>>> {
        let state = self.state.lock();
        (state.generation.is_some() && state.slots.iter().any(Slot::has_work))
            .then(|| self.take_leases(state))
    }

    fn take_leases(&self, mut state: MutexGuard<'_, State<M>>) -> Vec<Lease<M>> {
        let sharers = state.pace.sharers(&state.load());
        let share = state.slots.iter().filter(|slot| slot.owned).count().div_ceil(sharers);
        state.leased_at = Instant::now();
        state.transactions += 1;
        let (mut leases, mut leased_bytes, count) = (Vec::new(), 0, state.slots.len());
        for index in (0..count).cycle().skip(state.turn).take(count) {
            let slot = &mut state.slots[index];
            if leases.len() < share
                && leased_bytes < MAX_LEASED_BYTES
                && slot.has_work()
                && let Phase::Idle(task) = std::mem::replace(&mut slot.phase, Phase::Leased)
            {
                let ticket = slot.ticket;
                leased_bytes += slot.queued_bytes;
                let (inbox, queries) = (std::mem::take(&mut slot.inbox), std::mem::take(&mut slot.queries));
                leases.push(Lease { ticket, task, inbox, queries });
                state.turn = index + 1;
            }
        }
        self.wake_a_worker(state);
        leases
    }

    /// The latest generation, if all these tasks have been the instance's ever since they were leased.
    pub(crate) fn generation_of(&self, leases: &[Lease<M>]) -> Option<Arc<Generation>> {
        let mut state = self.state.lock();
        let are_current = leases.iter().all(|lease| state.current(lease.ticket).is_some());
        state.generation.clone().filter(|_| are_current)
    }

    /// Takes back tasks whose step committed.
    pub(crate) fn give_back(&self, leases: Vec<Lease<M>>, now: Timestamp) {
        let mut state = self.state.lock();
        state.transactions -= 1;
        for Lease { ticket, task, inbox, .. } in leases {
            state.slots[ticket.task as usize].phase = Phase::closed_until(now);
            if let Some(slot) = state.current(ticket) {
                slot.inbox.prepend(inbox);
                slot.queued_bytes = slot.inbox.len_bytes();
                slot.put_back(task, now);
            } else {
                self.change.notify_all();
            }
        }
        // The caller leases next, so no other worker is woken.
        self.room.notify_all();
    }

    /// The one path for every doubt: forget the tasks, and have them restored from the changelog.
    pub(crate) fn discard(&self, leases: Vec<Lease<M>>, now: Timestamp) {
        let mut state = self.state.lock();
        state.transactions -= 1;
        for lease in &leases {
            let slot = &mut state.slots[lease.ticket.task as usize];
            slot.close();
            slot.phase = Phase::closed_until(now + DOUBT_PAUSE);
        }
        self.change.notify_all();
        self.room.notify_all();
        self.wake_a_worker(state);
    }

    /// Sleeps until a task closes, or for `time` at most. Says whether to go on.
    pub(crate) fn rest(&self, time: Duration) -> bool {
        let mut state = self.state.lock();
        if !state.stopping && !time.is_zero() {
            self.change.wait_for(&mut state, time);
        }
        !state.stopping
    }

    pub(crate) fn goes_on(&self) -> bool {
        self.rest(Duration::ZERO)
    }

    /// Tells every thread to stop. The first failure is kept.
    pub(crate) fn stop(&self, failure: Option<Error>) {
        let mut state = self.state.lock();
        state.stopping = true;
        state.failure = state.failure.take().or(failure);
        for waiters in [&self.work, &self.room, &self.change] {
            waiters.notify_all();
        }
        self.stopped.send_replace(true);
    }

    /// Waits a while for the transactions under way to end.
    pub(crate) fn wait_for_leases(&self) {
        self.room.wait_while_for(
            &mut self.state.lock(),
            |state| state.transactions > 0,
            Duration::from_secs(2),
        );
    }

    pub(crate) async fn stopping(&self) {
        // The sender is ours, so the channel cannot close.
        let _ = self.stopped.subscribe().wait_for(|&stopped| stopped).await;
    }

    pub(crate) fn take_failure(&self) -> Option<Error> {
        self.state.lock().failure.take()
    }
}
