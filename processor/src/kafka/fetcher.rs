//! Reads the inputs of the running tasks, and queues their records on the board.

use super::{origin, partition_list};
use crate::board::{Barrier, Board, Route};
use crate::changelog::Position;
use crate::feed::Feeds;
use crate::inbox::Record;
use crate::instance::Instance;
use crate::{Error, Machine};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_proto::Timestamp;
use sagastream_transport::{Quiet, encoding_of, header, trace_of};
use std::time::{Duration, Instant};

/// Records go to the board when the client has no more, or when they come to this size.
const MAX_ROUND_BYTES: usize = 1 << 20;
const POLL: Duration = Duration::from_millis(50);
const WARM_UP_PATIENCE: Duration = Duration::from_secs(1);

/// How often positions move over trailing transaction markers. Left behind those, a position would
/// show as lag, and fall off the log when the markers expire.
const SKIP_INTERVAL: Duration = Duration::from_secs(10);

struct Fetcher {
    consumer: BaseConsumer<Quiet>,
    feeds: Feeds,
}

pub(crate) fn run<M: Machine>(instance: &Instance<M>) -> Result<(), Error> {
    let consumer: BaseConsumer<Quiet> = instance
        .settings
        .kafka
        .consumer(&instance.layout.app)
        .set("auto.offset.reset", "error")
        // The board queues input too.
        .set("queued.max.messages.kbytes", "2048")
        .set("fetch.max.bytes", "2097152")
        .create_with_context(Quiet)?;
    // Otherwise the first task waits up to a second for the client to look for its inputs' leaders.
    let _ = consumer.fetch_metadata(None, WARM_UP_PATIENCE);
    let mut fetcher = Fetcher { consumer, feeds: Feeds::new(instance.layout.tasks) };
    let (mut followed_at, mut skipped_at) = (Instant::now(), Instant::now());
    while instance.board.goes_on() {
        fetcher.read(&instance.board)?;
        if followed_at.elapsed() >= POLL {
            followed_at = Instant::now();
            let (routes, barriers) = instance.board.routes();
            fetcher.follow(routes, barriers)?;
            if skipped_at.elapsed() >= SKIP_INTERVAL || fetcher.feeds.is_short_of_barrier() {
                skipped_at = Instant::now();
                fetcher.skip_markers()?;
            }
        }
        instance.board.deliver(fetcher.feeds.take_batches());
    }
    Ok(())
}

impl Fetcher {
    /// Reads the partitions of `routes` and no others.
    fn follow(&mut self, routes: Vec<Route>, barriers: Vec<Barrier>) -> Result<(), Error> {
        let (ended, begun) = self.feeds.follow(routes, barriers);
        for route in ended {
            self.consumer.incremental_unassign(&position_list(&route.inputs)?)?;
        }
        for route in begun {
            self.consumer.incremental_assign(&position_list(&route.inputs)?)?;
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
                    if let Some((feed, input)) = self.feeds.find(message.topic(), message.partition()) {
                        feed.push(record_of(&message, input));
                    }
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
            if let Offset::Offset(to_offset) = position.offset()
                && let Some((feed, input)) = self.feeds.find(position.topic(), position.partition())
            {
                feed.skip(input, to_offset);
            }
        }
        Ok(())
    }
}

fn record_of<'a>(message: &'a BorrowedMessage<'_>, input: usize) -> Record<'a> {
    // Only the processor writes the first input, so only there is the header believed.
    let forwarded = (input == 0).then(|| header(message, origin::HEADER).and_then(origin::read)).flatten();
    let millis = message.timestamp().to_millis().and_then(|millis| millis.try_into().ok());
    let (origin, written_at) = match forwarded {
        Some((origin, written_at)) => (Some(Box::new(origin)), written_at),
        None => (None, millis.map(Timestamp::from_millis)),
    };
    Record {
        input,
        offset: message.offset(),
        written_at,
        encoding: encoding_of(message),
        trace: trace_of(message),
        origin,
        value: message.payload().unwrap_or_default(),
    }
}

/// The list of these partitions, each at its position.
fn position_list(positions: &[Position]) -> KafkaResult<TopicPartitionList> {
    partition_list(positions.iter().map(|at| (at.topic.as_str(), at.partition, Offset::Offset(at.offset))))
}
