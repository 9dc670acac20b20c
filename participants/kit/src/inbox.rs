//! Consuming one topic, a batch at a time.

use crate::message::Record;
use crate::retry::{Backoff, bury};
use crate::{Database, Error, Message, Metrics, Result, offsets};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance, StreamConsumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Message as _};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use sagastream_transport::telemetry::SpanKind;
use sagastream_transport::{
    DeadLetter, KafkaSettings, Origin, Topic, encoding_of, ensure_topics, log_client_error, trace_of,
};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

const MAX_BATCH_RECORDS: usize = 1_000;
const MAX_BATCH_BYTES: usize = 8 << 20;

/// One transaction's records become readable a partition at a time. Waiting this long after the first keeps
/// them in one batch, and their replies in one of the processor's transactions.
const STRAGGLER_WAIT: Duration = Duration::from_millis(1);

/// How often the offsets move past transaction markers, which come with no record.
const IDLE: Duration = Duration::from_secs(1);

/// How long preparing a topic, or joining its group, may take before it is tried with a new client. The client
/// itself would wait five minutes for the answer to a join.
const JOIN_PATIENCE: Duration = Duration::from_secs(30);

/// How long each stage of a stop may take. What is cut short is done again after the next start.
pub(crate) const STOP_GRACE: Duration = Duration::from_secs(2);

/// What an [`Inbox`] gives its messages to.
pub(crate) trait Recipient: Send + Sync + 'static {
    /// How long the broker may hold a record back, to send more with it.
    const GATHER: Duration = Duration::ZERO;

    /// Whether it may begin at the oldest record that is left, where its group has no offset.
    fn may_skip_the_past(&self) -> impl Future<Output = Result<bool>> + Send;

    /// Returns once every message's effect is committed, except for those that it gives back as dead letters.
    fn receive(&self, messages: Vec<Message>) -> impl Future<Output = Vec<DeadLetter>> + Send;
}

#[derive(Clone)]
pub(crate) struct Inbox {
    pub(crate) service: String,
    pub(crate) topic: String,
    pub(crate) kafka: KafkaSettings,
    pub(crate) database: Database,
    pub(crate) metrics: Metrics,
    /// Cancelled once the consumer has joined its group.
    pub(crate) joined: CancellationToken,
}

/// Why a consumer ended.
enum Ending {
    Stopped,
    /// Kafka doesn't have the offset that it was to read next.
    LostItsPlace,
    /// Its group has not let it in.
    LeftOutside,
}

impl Inbox {
    pub(crate) async fn run<R: Recipient>(self, recipient: R, stop: CancellationToken) -> Result<()> {
        let sampling = self.metrics.clone().sample_lag(self.config(), self.topic.clone());
        tokio::select! {
            result = self.keep_consuming(recipient, stop) => result,
            () = sampling => Ok(()),
        }
    }

    async fn keep_consuming<R: Recipient>(&self, recipient: R, stop: CancellationToken) -> Result<()> {
        while let Some(prepared) = stop.run_until_cancelled(self.prepare(&recipient)).await {
            prepared?;
            let consumer = self.subscribe(R::GATHER)?;
            let out_of_time = async {
                stop.cancelled().await;
                tokio::time::sleep(STOP_GRACE).await;
            };
            let ending = tokio::select! {
                ending = self.consume(&consumer, &recipient, &stop) => ending,
                () = out_of_time => Ok(Ending::Stopped),
            };
            // Closing commits the offsets and leaves the group. It blocks, and for long if Kafka is away.
            let _ = timeout(STOP_GRACE, spawn_blocking(move || drop(consumer))).await;
            if matches!(ending?, Ending::Stopped) {
                break;
            }
        }
        Ok(())
    }

    /// Makes sure of the topic, and of the group's place in each of its partitions.
    async fn prepare(&self, recipient: &impl Recipient) -> Result<()> {
        let attempt = || async {
            let partitions = ensure_topics(&self.kafka, &[Topic::new(&self.topic)]).await;
            let partitions = partitions.map_err(Error::unavailable)?[0];
            let (config, topic) = (self.config(), self.topic.clone());
            let may_skip = recipient.may_skip_the_past().await?;
            let check = move || offsets::check(&config, &topic, partitions, may_skip);
            spawn_blocking(check).await.map_err(Error::failed)?
        };
        let mut backoff = Backoff::default();
        loop {
            match timeout(JOIN_PATIENCE, attempt()).await.map_err(Error::unavailable).flatten() {
                Err(error @ Error::Unavailable(_)) => backoff.pause("preparing a topic", &error).await,
                result => return result,
            }
        }
    }

    fn config(&self) -> ClientConfig {
        self.kafka.consumer(&format!("{}.{}", self.service, self.topic))
    }

    fn subscribe(&self, gather: Duration) -> Result<StreamConsumer<Membership>> {
        let mut config = self.config();
        // The client commits, in the background, only the offsets that `consume` has stored.
        config.set("enable.auto.offset.store", "false").set("auto.offset.reset", "error");
        config.set("enable.auto.commit", "true").set("auto.commit.interval.ms", "1000");
        if !gather.is_zero() {
            config.set("fetch.wait.max.ms", gather.as_millis().to_string()).set("fetch.min.bytes", "100000");
        }
        let membership =
            Membership { joined: self.joined.clone(), outside_since: Mutex::new(Some(Instant::now())) };
        let consumer: StreamConsumer<_> = config.create_with_context(membership).map_err(Error::failed)?;
        consumer.subscribe(&[&self.topic]).map_err(Error::failed)?;
        Ok(consumer)
    }

    async fn consume(
        &self,
        consumer: &StreamConsumer<Membership>,
        recipient: &impl Recipient,
        stop: &CancellationToken,
    ) -> Result<Ending> {
        let mut markers_passed_at = Instant::now();
        while let Some(records) = stop.run_until_cancelled(next_batch(consumer)).await {
            let Some(records) = records? else { return Ok(Ending::LostItsPlace) };
            if records.is_empty() && consumer.context().is_left_outside() {
                tracing::warn!(topic = self.topic, "the consumer's group does not answer; it joins anew");
                return Ok(Ending::LeftOutside);
            }
            let ends: BTreeMap<_, _> =
                records.iter().map(|record| (record.origin.partition, record.origin.offset + 1)).collect();
            self.deliver(records, recipient).await;

            let mut offsets = TopicPartitionList::new();
            for (partition, end) in ends {
                offsets
                    .add_partition_offset(&self.topic, partition, Offset::Offset(end))
                    .map_err(Error::failed)?;
            }
            // Otherwise a marker that expires at the end of a quiet partition looks like lost input.
            if markers_passed_at.elapsed() >= IDLE {
                markers_passed_at = Instant::now();
                offsets = consumer.position().map_err(Error::failed)?;
            }
            if let Err(error) = consumer.store_offsets(&offsets) {
                tracing::debug!(%error, "the partitions have moved, and their new owner will see duplicates");
            }
        }
        Ok(Ending::Stopped)
    }

    /// Returns once each record's effect, or its dead letter, is committed.
    async fn deliver(&self, records: Vec<Record>, recipient: &impl Recipient) {
        let (mut messages, mut letters) = (Vec::with_capacity(records.len()), Vec::new());
        let mut spans = Vec::new();
        for record in records {
            match record.read() {
                Ok(mut message) => {
                    let span = message.enter_span(SpanKind::Consumer, "handle");
                    spans.extend(span.is_recording().then(|| (message.record.origin.clone(), span)));
                    messages.push(message);
                }
                Err(letter) => letters.push(*letter),
            }
        }
        letters.extend(recipient.receive(messages).await);
        bury(&self.database, &self.metrics, &self.service, &letters, |_| {}).await;
        for (origin, mut span) in spans {
            let letter = letters.iter().find(|letter| letter.origin == origin);
            if let Some(last) = letter.and_then(|letter| letter.attempts.last()) {
                span.fail(&last.error);
            }
            span.end();
        }
    }
}

/// Waits a while for a record, and takes those that are there with it. `None` if the consumer has lost its
/// place.
async fn next_batch(consumer: &StreamConsumer<Membership>) -> Result<Option<Vec<Record>>> {
    let mut stream = consumer.stream();
    let (mut records, mut bytes) = (Vec::new(), 0);
    while records.len() < MAX_BATCH_RECORDS && bytes < MAX_BATCH_BYTES {
        let next = match records.is_empty() {
            true => {
                let first = timeout(IDLE, stream.next()).await.ok();
                tokio::time::sleep(STRAGGLER_WAIT).await;
                first
            }
            false => stream.next().now_or_never(),
        };
        match next.flatten() {
            None => break,
            Some(Ok(record)) => {
                bytes += record.payload_len();
                records.push(copy(&record));
            }
            Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => return Ok(None),
            Some(Err(error)) => match consumer.client().fatal_error() {
                Some((_, reason)) => {
                    return Err(Error::failed(format!("the Kafka consumer failed: {reason}")));
                }
                None => log_client_error(&error, &error.to_string()),
            },
        }
    }
    Ok(Some(records))
}

fn copy(record: &BorrowedMessage<'_>) -> Record {
    Record {
        origin: Origin {
            topic: record.topic().to_owned(),
            partition: record.partition(),
            offset: record.offset(),
        },
        encoding: encoding_of(record),
        trace: trace_of(record),
        value: record.payload().unwrap_or_default().to_vec(),
    }
}

struct Membership {
    joined: CancellationToken,
    /// Since when it has waited for an assignment, if it does.
    outside_since: Mutex<Option<Instant>>,
}

impl Membership {
    fn is_left_outside(&self) -> bool {
        self.outside_since.lock().is_some_and(|since| since.elapsed() >= JOIN_PATIENCE)
    }
}

impl ClientContext for Membership {
    fn error(&self, error: KafkaError, reason: &str) {
        log_client_error(&error, reason);
    }
}

impl ConsumerContext for Membership {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let is_inside = matches!(rebalance, Rebalance::Assign(_));
        *self.outside_since.lock() = (!is_inside).then(Instant::now);
        if is_inside {
            self.joined.cancel();
        }
    }
}
