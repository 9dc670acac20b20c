//! The Kafka and the Postgres that the tests share, and what a test reads from Kafka.

use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Message, OwnedMessage};
use rdkafka::{Offset, TopicPartitionList};
use sagastream_stack::{DataFolder, Kafka, Lifespan, PATIENCE, Postgres, Proxy};
use sagastream_transport::KafkaSettings;
use std::collections::BTreeSet;
use std::sync::LazyLock;
use tokio::runtime::Runtime;
use tokio::sync::OnceCell;

/// Kafka's API keys.
pub(crate) const PRODUCE: i16 = 0;
pub(crate) const OFFSET_COMMIT: i16 = 8;
pub(crate) const JOIN_GROUP: i16 = 11;

/// Of every topic.
pub(crate) const PARTITIONS: u32 = 2;

pub(crate) struct Servers {
    /// The tests' own way to the broker, which no fault touches.
    pub(crate) kafka: KafkaSettings,
    /// The instances' way to the broker.
    pub(crate) proxy: Proxy,
    pub(crate) postgres: Postgres,
    _broker: Kafka,
}

impl Servers {
    pub(crate) async fn shared() -> Result<&'static Self> {
        // The proxy needs a runtime that outlives the test that starts it.
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
        static SERVERS: OnceCell<Servers> = OnceCell::const_new();
        let start = || {
            RUNTIME.block_on(async {
                let folder = DataFolder::temporary()?;
                let ((broker, proxy), postgres) = tokio::try_join!(
                    Kafka::start_with_proxy(&folder, Lifespan::Brief),
                    Postgres::start(&folder)
                )?;
                Ok(Self { kafka: KafkaSettings::new(broker.brokers()), proxy, postgres, _broker: broker })
            })
        };
        SERVERS.get_or_try_init(async || tokio::task::spawn_blocking(start).await?).await
    }

    /// All that the topic has now, each partition's records in their order.
    pub(crate) async fn records(&self, topic: &str) -> Result<Vec<OwnedMessage>> {
        let consumer: StreamConsumer =
            self.kafka.consumer("test").set("enable.partition.eof", "true").create()?;
        consumer.assign(&partitions(topic, Offset::Beginning)?)?;
        let (mut records, mut ended) = (Vec::new(), BTreeSet::new());
        while ended.len() < PARTITIONS as usize {
            match tokio::time::timeout(PATIENCE, consumer.recv()).await? {
                Err(KafkaError::PartitionEOF(partition)) => drop(ended.insert(partition)),
                record => records.push(record?.detach()),
            }
        }
        Ok(records)
    }
}

pub(crate) fn value(record: &OwnedMessage) -> &[u8] {
    record.payload().unwrap_or_default()
}

/// How many records are past the offsets of the consumer's group, once it has one in each partition.
pub(crate) fn uncommitted(group: &BaseConsumer, topic: &str) -> Result<Option<i64>> {
    let mut count = 0;
    for found in group.committed_offsets(partitions(topic, Offset::Invalid)?, PATIENCE)?.elements() {
        let Offset::Offset(committed) = found.offset() else { return Ok(None) };
        count += group.fetch_watermarks(topic, found.partition(), PATIENCE)?.1 - committed;
    }
    Ok(Some(count))
}

fn partitions(topic: &str, offset: Offset) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    list.add_partition_range(topic, 0, PARTITIONS.cast_signed() - 1);
    list.set_all_offsets(offset)?;
    Ok(list)
}
