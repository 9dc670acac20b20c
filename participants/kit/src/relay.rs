//! Moving the outbox to Kafka.
//!
//! A pass takes the lowest rows, publishes them, and deletes them once Kafka has them. There is no
//! cursor, so a row that commits late is in a later pass. Every instance relays, one pass at a time
//! under a lock, so each key's order holds and no instance waits for another's poll.

use crate::retry::Backoff;
use crate::{Database, Error, Result, Row};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use sagastream_proto::{CONTENT_TYPE_HEADER, TRACEPARENT_HEADER};
use sagastream_transport::{KafkaSettings, Quiet, Topic, ensure_topics};
use std::collections::BTreeSet;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const MAX_PASS_ROWS: i64 = 2_000;
const MAX_PASS_BYTES: i64 = 16 << 20;

/// Finds what an instance that died left behind.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Every pass steps over the index entries of deleted rows, and autovacuum comes only once a minute.
const ROWS_BETWEEN_VACUUMS: usize = 20_000;

/// A delete that is lost in a crash only repeats a message, so it need not wait for the disk.
const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtext('sagastream.outbox')), set_config('synchronous_commit', 'off', true)";

const TAKE: &str = "
    DELETE FROM sagastream.outbox WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM (
            SELECT ctid, sum(octet_length(value)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS bytes
            FROM sagastream.outbox ORDER BY id LIMIT $1
        ) lowest WHERE bytes <= $2))
    RETURNING id, topic, key, content_type, value, traceparent";

/// Debezium reads inserts from the write-ahead log, where its slot keeps them, so a row is of no use once it
/// is committed. Rows from before the slot's time reach Debezium by its snapshot, which is over when it
/// begins to read the slot.
const DISCARD: &str = "
    DELETE FROM sagastream.outbox WHERE id = ANY (ARRAY(
        SELECT id FROM sagastream.outbox
        WHERE EXISTS (SELECT FROM pg_replication_slots WHERE slot_name::text = $2
                      AND database = current_database() AND active AND confirmed_flush_lsn IS NOT NULL)
        ORDER BY id LIMIT $1))
    RETURNING id, topic";

pub(crate) struct Relay {
    kafka: KafkaSettings,
    database: Database,
    /// With one, rows are deleted and not published.
    debezium_slot: Option<String>,
    /// Replaced after any failure, because some leave it unusable.
    producer: Option<FutureProducer<Quiet>>,
    /// Topics that must be made sure of before the next pass, and those that have been.
    wanted_topics: BTreeSet<String>,
    known_topics: BTreeSet<String>,
    rows_since_vacuum: usize,
}

impl Relay {
    pub(crate) fn new(
        kafka: KafkaSettings,
        database: Database,
        wanted_topics: BTreeSet<String>,
        debezium_slot: Option<String>,
    ) -> Self {
        Self {
            kafka,
            database,
            debezium_slot,
            producer: None,
            wanted_topics,
            known_topics: BTreeSet::new(),
            rows_since_vacuum: 0,
        }
    }

    /// Relays until `finish` is cancelled and the outbox has been emptied once more.
    pub(crate) async fn run(mut self, finish: CancellationToken) {
        let mut backoff = Backoff::default();
        loop {
            let last = finish.is_cancelled();
            match self.pass().await {
                Ok(More::Perhaps) => {}
                Ok(More::No) if last => return,
                Ok(More::No) => {
                    backoff = Backoff::default();
                    let written = self.database.outbox_written.notified();
                    finish.run_until_cancelled(tokio::time::timeout(POLL_INTERVAL, written)).await;
                }
                Err(_) if last => return,
                Err(error) => backoff.pause("relaying the outbox", &error).await,
            }
        }
    }

    async fn pass(&mut self) -> Result<More> {
        self.create_topics().await?;
        let mut tx = self.database.begin().await?;
        tx.queue(LOCK, []);
        let mut rows = match &self.debezium_slot {
            None => tx.query(TAKE, &[&MAX_PASS_ROWS, &MAX_PASS_BYTES]).await?,
            Some(slot) => tx.query(DISCARD, &[&MAX_PASS_ROWS, slot]).await?,
        };
        rows.sort_by_cached_key(|row| row.get::<_, i64>(0));

        let topics = rows.iter().map(|row| row.get::<_, &str>(1));
        self.wanted_topics
            .extend(topics.filter(|topic| !self.known_topics.contains(*topic)).map(String::from));
        if !self.wanted_topics.is_empty() {
            return Ok(More::Perhaps);
        }
        if self.debezium_slot.is_none() {
            self.send(&rows).await?;
        }
        tx.commit().await?;
        self.vacuum_after(rows.len());

        let bytes: usize = rows.iter().map(Row::raw_size_bytes).sum();
        let full = rows.len() as i64 == MAX_PASS_ROWS || bytes as i64 > MAX_PASS_BYTES / 2;
        Ok(if full { More::Perhaps } else { More::No })
    }

    async fn send(&mut self, rows: &[Row]) -> Result<()> {
        let producer = self.producer.take().map_or_else(|| connect(&self.kafka), Ok)?;
        if let Err(error) = publish(&producer, rows).await {
            // A topic that has been deleted would hold up every row behind its own.
            self.wanted_topics.append(&mut self.known_topics);
            return Err(error);
        }
        self.producer = Some(producer);
        Ok(())
    }

    async fn create_topics(&mut self) -> Result<()> {
        if !self.wanted_topics.is_empty() {
            let topics: Vec<_> = self.wanted_topics.iter().map(Topic::new).collect();
            ensure_topics(&self.kafka, &topics).await.map_err(Error::unavailable)?;
            self.known_topics.append(&mut self.wanted_topics);
        }
        Ok(())
    }

    fn vacuum_after(&mut self, deleted_rows: usize) {
        self.rows_since_vacuum += deleted_rows;
        if self.rows_since_vacuum >= ROWS_BETWEEN_VACUUMS {
            self.rows_since_vacuum = 0;
            let database = self.database.clone();
            tokio::spawn(async move {
                let vacuum = "VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) sagastream.outbox";
                if let Err(error) = database.query(vacuum, &[]).await {
                    tracing::warn!(%error, "cannot vacuum the outbox");
                }
            });
        }
    }
}

/// Whether a pass left rows behind.
enum More {
    Perhaps,
    No,
}

fn connect(kafka: &KafkaSettings) -> Result<FutureProducer<Quiet>> {
    let mut config = kafka.producer();
    // A pass is a batch already: what is handed over while a request is being sent goes in the next.
    config.set("linger.ms", "0");
    // A record that timed out might be written all the same, so an outage is waited out.
    config.set("message.timeout.ms", "0").set("retry.backoff.ms", "20");
    // Topics are made sure of first, so one that is missing was deleted. The default waits 30 s for it.
    config.set("topic.metadata.propagation.max.ms", "3000");
    config.create_with_context(Quiet).map_err(Error::failed)
}

async fn publish(producer: &FutureProducer<Quiet>, rows: &[Row]) -> Result<()> {
    let mut deliveries = Vec::with_capacity(rows.len());
    for row in rows {
        let mut record = FutureRecord::<str, [u8]>::to(row.get(1)).payload(row.get(4));
        record.key = row.get(2);
        for (key, column) in [(CONTENT_TYPE_HEADER, 3), (TRACEPARENT_HEADER, 5)] {
            if let value @ Some(_) = row.get::<_, Option<&str>>(column) {
                let headers = record.headers.take().unwrap_or_else(OwnedHeaders::new);
                record.headers = Some(headers.insert(Header { key, value }));
            }
        }
        deliveries.push(producer.send_result(record).map_err(|(error, _)| Error::unavailable(error))?);
    }
    for delivery in deliveries {
        delivery.await.map_err(Error::unavailable)?.map_err(|(error, _)| Error::unavailable(error))?;
    }
    Ok(())
}
