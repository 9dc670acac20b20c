//! A running instance. Each of its threads is a method that takes one short turn.

use super::kafka::{Assignment, Broker, Link, Transactions};
use super::witness::{PROGRAM, Witness};
use super::{Flaw, TASKS, chance};
use crate::board::{Board, Lease};
use crate::changelog::Position;
use crate::clock::Clock;
use crate::feed::Feeds;
use crate::inbox::Record;
use crate::log::{Doubt, Generation, Producer};
use crate::pace::Pace;
use crate::restore::Site;
use crate::store::Store;
use crate::{Error, Outputs, worker};
use sagastream_proto::{Encoding, Timestamp};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

pub(super) const WORKERS: usize = 2;

/// With so few tasks and so little input, the number of cores has no bearing on it.
static PACE: LazyLock<Pace> = LazyLock::new(|| Pace::new(TASKS));

pub(super) struct Process {
    link: Link,
    store: Store,
    board: Board<Witness>,
    clock: Clock,
    feeds: Feeds,
    /// Where the fetcher's client has got to.
    cursors: Vec<Position>,
    /// Whether the fetches of replies hang, while all else goes on.
    replies_lag: bool,
    workers: [Worker; WORKERS],
    has_joined: bool,
    /// The tasks that it believes are its own.
    pub tasks: Vec<u32>,
}

#[derive(Default)]
struct Worker {
    producer: Option<Transactions>,
    /// The tasks in its transaction, and the time of their step.
    held: Option<(Vec<Lease<Witness>>, Timestamp)>,
    outputs: Outputs,
}

/// Runs the phases of a commit until it ends, or else until chance pauses it.
struct Stretch<'a> {
    producer: &'a mut Transactions,
    pause_percent: u32,
    is_paused: bool,
}

impl Producer for Stretch<'_> {
    fn commit(
        &mut self,
        outputs: &Outputs,
        generation: &dyn Fn() -> Option<Arc<Generation>>,
    ) -> Result<Vec<(u32, i64)>, Doubt> {
        while !self.is_paused {
            match self.producer.advance(outputs, generation)? {
                Some(checkpoints) => return Ok(checkpoints),
                None => self.is_paused = chance(self.pause_percent),
            }
        }
        Ok(Vec::new())
    }
}

impl Process {
    pub(super) fn start(link: Link, store: Store, is_standby: bool) -> Self {
        Self {
            link,
            store,
            board: Board::new(TASKS, *PACE, is_standby),
            clock: Clock::default(),
            feeds: Feeds::new(TASKS),
            cursors: Vec::new(),
            replies_lag: false,
            workers: Default::default(),
            has_joined: false,
            tasks: Vec::new(),
        }
    }

    pub(super) fn is_committing(&self) -> bool {
        self.workers.iter().any(|worker| worker.held.is_some())
    }

    pub(super) fn is_ready(&self) -> bool {
        let census = self.board.census();
        census.is_member && census.awaited == 0
    }

    pub(super) fn work(&mut self, number: usize, pause_percent: u32, now: Timestamp) -> Result<(), Error> {
        let (board, Worker { producer: connected, held, outputs }) = (&self.board, &mut self.workers[number]);
        let Some(producer) = connected else {
            *connected = Transactions::connect(&self.link, number).ok();
            return Ok(());
        };
        if held.is_none() {
            let Some(mut leases) = board.try_lease() else { return Ok(()) };
            worker::step(&mut leases, now, outputs)?;
            if outputs.is_empty() {
                return worker::finish(board, leases, &[], now);
            }
            *held = Some((leases, now));
            if chance(pause_percent) {
                return Ok(());
            }
        }
        let Some((leases, stepped_at)) = held.take() else { return Ok(()) };
        let mut stretch = Stretch { producer, pause_percent, is_paused: false };
        match worker::commit(board, &leases, outputs, &mut stretch) {
            Ok(_) if stretch.is_paused => *held = Some((leases, stepped_at)),
            Ok(checkpoints) => worker::finish(board, leases, &checkpoints, stepped_at)?,
            Err(_) => {
                self.link.note("commit in doubt");
                *connected = None;
                if self.link.has(Flaw::DoubtIsSuccess) {
                    return worker::finish(board, leases, &[], stepped_at);
                }
                board.discard(leases, now);
            }
        }
        Ok(())
    }

    /// With `mishaps`, only from some of the partitions.
    pub(super) fn fetch(&mut self, mishaps: bool) {
        self.replies_lag = mishaps && chance(if self.replies_lag { 90 } else { 4 });
        let lags = |cursor: &Position| {
            mishaps && chance(20) || self.replies_lag && cursor.topic.ends_with("replies")
        };
        let (routes, barriers) = self.board.routes();
        let (ended, begun) = self.feeds.follow(routes, barriers);
        for route in ended {
            self.cursors.retain(|cursor| cursor.partition.cast_unsigned() != route.ticket.task);
        }
        self.cursors.extend(begun.iter().flat_map(|route| route.inputs.iter().cloned()));
        let skips_markers = self.feeds.is_short_of_barrier() || chance(10);
        let loses_records = self.link.has(Flaw::InputIsSkipped);
        for Position { topic, partition, offset } in self.cursors.iter_mut().filter(|cursor| !lags(cursor)) {
            let fetched = self.link.fetch(topic, *partition, *offset, |offset, record| {
                let (feed, input) = self.feeds.find(topic, *partition).unwrap();
                let (written_at, origin) = (Some(record.written_at), record.origin.clone());
                let (encoding, value) = (Encoding::Json, record.value.as_deref().unwrap_or_default());
                if !(loses_records && chance(10)) {
                    feed.push(Record { input, offset, written_at, encoding, trace: None, origin, value });
                }
            });
            if let Ok(fetched) = fetched {
                (*offset, _) = fetched.expect("no input expires");
            }
            if skips_markers && let Some((feed, input)) = self.feeds.find(topic, *partition) {
                feed.skip(input, *offset);
            }
        }
        self.board.deliver(self.feeds.take_batches());
    }

    pub(super) fn tick(&mut self, now: Timestamp) {
        if self.link.has(Flaw::ClockSeesNoInput) {
            let mut empty = Link::new(&Rc::new(RefCell::new(Broker::new(None))), "");
            return self.clock.tick(&self.board, &mut empty, &|| now);
        }
        self.clock.tick(&self.board, &mut self.link, &|| now);
    }

    /// Returns how many records it read.
    pub(super) fn restore(&mut self, now: Timestamp) -> Result<u64, Error> {
        let site = Site {
            board: &self.board,
            layout: &PROGRAM.layout,
            store: &self.store,
            accept_lost_input: false,
            program: &|_| Ok(Arc::clone(&PROGRAM)),
        };
        site.serve(&mut self.link, now)
    }

    /// Does what the membership's callbacks do, for the next thing that the group has to say.
    pub(super) fn poll_group(&mut self, mishaps: bool) {
        let Ok(mut broker) = self.link.reach() else { return };
        let (group, instance) = (&mut broker.group, &*self.link.instance);
        if !self.has_joined || !group.has(instance) {
            // A static member can rejoin under a new id without being told that it has lost its tasks.
            if chance(70) {
                self.board.rebalance(None, &std::mem::take(&mut self.tasks), false);
            }
            group.join(instance);
            self.has_joined = true;
        } else if mishaps && chance(5) {
            group.miss_sync(instance);
        } else if let Some(Assignment { generation, tasks }) = group.sync(instance) {
            let generation = || Some(Generation { member_id: generation.member_id.clone(), ..generation });
            let (kept, revoked): (Vec<_>, Vec<_>) = self.tasks.iter().partition(|task| tasks.contains(task));
            if !revoked.is_empty() {
                // It would block on a transaction. Leaving it out is as if its patience had run out.
                if !self.is_committing() {
                    self.board.wind_down(generation(), &revoked);
                }
                self.board.rebalance(generation(), &revoked, false);
            }
            let assigned = Vec::from_iter(tasks.iter().copied().filter(|task| !kept.contains(task)));
            self.board.rebalance(generation(), &assigned, true);
            self.tasks = tasks;
        }
    }
}
