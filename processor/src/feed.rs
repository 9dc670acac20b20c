//! What has been fetched for each running task, and when the task has caught up with a barrier.

use crate::board::{Barrier, Route, Ticket};
use crate::inbox::{Batch, Item, Record};

/// By task.
pub(crate) struct Feeds(Vec<Option<Feed>>);

/// The fetcher's side of one running task.
pub(crate) struct Feed {
    route: Route,
    /// The offset after the last one handed on, for each input.
    next_offsets: Vec<i64>,
    batch: Batch,
    barrier: Option<Barrier>,
}

impl Feeds {
    pub(crate) fn new(tasks: u32) -> Self {
        Self((0..tasks).map(|_| None).collect())
    }

    /// Keeps a feed for each of `routes` and no other. Returns the routes that ended, and those that began.
    pub(crate) fn follow(&mut self, routes: Vec<Route>, barriers: Vec<Barrier>) -> (Vec<Route>, Vec<Route>) {
        let (mut ended, mut begun) = (Vec::new(), Vec::new());
        for feed in &mut self.0 {
            let stale = feed.take_if(|feed| routes.iter().all(|route| route.ticket != feed.route.ticket));
            ended.extend(stale.map(|feed| feed.route));
        }
        for route in routes {
            let feed = &mut self.0[route.ticket.task as usize];
            if feed.is_none() {
                begun.push(route.clone());
                let next_offsets = route.inputs.iter().map(|input| input.offset).collect();
                *feed = Some(Feed { route, next_offsets, batch: Batch::default(), barrier: None });
            }
        }
        for barrier in barriers {
            if let Some(feed) = &mut self.0[barrier.ticket.task as usize]
                && feed.route.ticket == barrier.ticket
            {
                feed.barrier = Some(barrier);
            }
        }
        (ended, begun)
    }

    /// The feed that reads a partition, and which of its inputs that is.
    pub(crate) fn find(&mut self, topic: &str, partition: i32) -> Option<(&mut Feed, usize)> {
        let task = partition as usize % self.0.len();
        let feed = self.0[task].as_mut()?;
        let input = feed
            .route
            .inputs
            .iter()
            .position(|input| input.partition == partition && input.topic == topic)?;
        Some((feed, input))
    }

    pub(crate) fn is_short_of_barrier(&self) -> bool {
        self.0.iter().flatten().any(Feed::is_short_of_barrier)
    }

    /// What there is for [`crate::board::Board::deliver`].
    pub(crate) fn take_batches(&mut self) -> impl Iterator<Item = (Ticket, Batch, bool)> {
        self.0.iter_mut().flatten().filter_map(Feed::take_batch)
    }
}

impl Feed {
    pub(crate) fn push(&mut self, record: Record<'_>) {
        self.next_offsets[record.input] = record.offset + 1;
        self.batch.push(Item::Record(record));
    }

    /// Notes that every committed record of an input before this offset has been pushed.
    pub(crate) fn skip(&mut self, input: usize, to_offset: i64) {
        if to_offset > self.next_offsets[input] {
            self.next_offsets[input] = to_offset;
            self.batch.push(Item::Skipped { input, to_offset });
        }
    }

    fn is_short_of_barrier(&self) -> bool {
        self.barrier
            .as_ref()
            .is_some_and(|barrier| self.next_offsets.iter().zip(&barrier.ends).any(|(next, end)| next < end))
    }

    fn take_batch(&mut self) -> Option<(Ticket, Batch, bool)> {
        let passed = if self.is_short_of_barrier() { None } else { self.barrier.take() };
        if let Some(barrier) = &passed {
            self.batch.push(Item::CaughtUp(barrier.caught_up));
        }
        (!self.batch.is_empty())
            .then(|| (self.route.ticket, std::mem::take(&mut self.batch), passed.is_some()))
    }
}
