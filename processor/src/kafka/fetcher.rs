//! Reads the inputs of the running tasks, and queues their records on the board.

use super::{origin, partition_list};
use crate::board::{Barrier, Board, Route, Ticket};
use crate::changelog::Position;
use crate::inbox::{Batch, Item, Record};
use crate::instance::Instance;
use crate::{Error, Machine};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_proto::Timestamp;
use sagastream_transport::{Quiet, encoding_of, header};
use std::time::{Duration, Instant};

/// Records go to the board when the client has no more, or when they come to this size.
const MAX_ROUND_BYTES: usize = 1 << 20;
const POLL: Duration = Duration::from_millis(50);

/// How often positions move over trailing transaction markers. Left behind those, a position would
/// show as lag, and fall off the log when the markers expire.
const SKIP_INTERVAL: Duration = Duration::from_secs(10);

/// The fetcher's side of one running task.
struct Feed {
    route: Route,
    /// The offset after the last one handed on, for each input.
    next_offsets: Vec<i64>,
    batch: Batch,
    barrier: Option<Barrier>,
}

struct Fetcher {
    consumer: BaseConsumer<Quiet>,
    /// By task.
    feeds: Vec<Option<Feed>>,
}

pub(crate) fn run<M: Machine>(instance: &Instance<M>) -> Result<(), Error> {
    let consumer = instance
        .settings
        .kafka
        .consumer(&instance.layout.app)
        .set("auto.offset.reset", "error")
        .create_with_context(Quiet)?;
    let mut fetcher = Fetcher { consumer, feeds: (0..instance.layout.tasks).map(|_| None).collect() };
    let (mut followed_at, mut skipped_at) = (Instant::now(), Instant::now());
    while instance.board.goes_on() {
        fetcher.read(&instance.board)?;
        if followed_at.elapsed() >= POLL {
            followed_at = Instant::now();
            let (routes, barriers) = instance.board.routes();
            fetcher.follow(routes, barriers)?;
            if skipped_at.elapsed() >= SKIP_INTERVAL
                || fetcher.feeds.iter().flatten().any(Feed::is_short_of_barrier)
            {
                skipped_at = Instant::now();
                fetcher.skip_markers()?;
            }
        }
        instance.board.deliver(fetcher.feeds.iter_mut().flatten().filter_map(Feed::take_batch));
    }
    Ok(())
}

impl Fetcher {
    /// Reads the partitions of `routes` and no others.
    fn follow(&mut self, routes: Vec<Route>, barriers: Vec<Barrier>) -> Result<(), Error> {
        for feed in &mut self.feeds {
            if let Some(ended) =
                feed.take_if(|feed| routes.iter().all(|route| route.ticket != feed.route.ticket))
            {
                self.consumer.incremental_unassign(&position_list(&ended.route.inputs)?)?;
            }
        }
        for route in routes {
            let feed = &mut self.feeds[route.ticket.task as usize];
            if feed.is_none() {
                self.consumer.incremental_assign(&position_list(&route.inputs)?)?;
                let next_offsets = route.inputs.iter().map(|input| input.offset).collect();
                *feed = Some(Feed { route, next_offsets, batch: Batch::default(), barrier: None });
            }
        }
        for barrier in barriers {
            if let Some(feed) = &mut self.feeds[barrier.ticket.task as usize]
                && feed.route.ticket == barrier.ticket
            {
                feed.barrier = Some(barrier);
            }
        }
        Ok(())
    }

    /// Waits for a record, then takes those that are already there.
    fn read<M: Machine>(&mut self, board: &Board<M>) -> Result<(), Error> {
        let (mut wait, mut bytes) = (POLL, 0);
        while bytes < MAX_ROUND_BYTES
            && let Some(polled) = self.consumer.poll(wait)
        {
            match polled {
                Ok(message) => {
                    bytes += message.payload_len() + size_of::<Record<'_>>();
                    let task = message.partition() as usize % self.feeds.len();
                    self.feeds[task].iter_mut().for_each(|feed| feed.push(&message));
                }
                // A position has fallen off its log. Restoring finds which, and says so.
                Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset)) => board.close_all(),
                Err(error @ KafkaError::MessageConsumptionFatal(_)) => return Err(error.into()),
                // The client has logged it, and tries again by itself.
                Err(_) => {}
            }
            wait = Duration::ZERO;
        }
        Ok(())
    }

    fn skip_markers(&mut self) -> Result<(), Error> {
        for position in self.consumer.position()?.elements() {
            let task = position.partition() as usize % self.feeds.len();
            if let (Some(feed), Offset::Offset(to_offset)) = (&mut self.feeds[task], position.offset())
                && let Some(input) = feed.input(position.topic(), position.partition())
                && to_offset > feed.next_offsets[input]
            {
                feed.next_offsets[input] = to_offset;
                feed.batch.push(Item::Skipped { input, to_offset });
            }
        }
        Ok(())
    }
}

impl Feed {
    fn input(&self, topic: &str, partition: i32) -> Option<usize> {
        self.route.inputs.iter().position(|input| input.partition == partition && input.topic == topic)
    }

    fn push(&mut self, message: &BorrowedMessage<'_>) {
        let Some(input) = self.input(message.topic(), message.partition()) else { return };
        self.next_offsets[input] = message.offset() + 1;
        // Only the processor writes the first input, so only there is the header believed.
        let forwarded =
            (input == 0).then(|| header(message, origin::HEADER).and_then(origin::read)).flatten();
        let millis = message.timestamp().to_millis().and_then(|millis| millis.try_into().ok());
        let (origin, written_at) = match forwarded {
            Some((origin, written_at)) => (Some(Box::new(origin)), written_at),
            None => (None, millis.map(Timestamp::from_millis)),
        };
        self.batch.push(Item::Record(Record {
            input,
            offset: message.offset(),
            written_at,
            encoding: encoding_of(message),
            origin,
            value: message.payload().unwrap_or_default(),
        }));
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

/// The list of these partitions, each at its position.
fn position_list(positions: &[Position]) -> KafkaResult<TopicPartitionList> {
    partition_list(positions.iter().map(|at| (at.topic.as_str(), at.partition, Offset::Offset(at.offset))))
}
