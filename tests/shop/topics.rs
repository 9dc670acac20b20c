//! A shop's topics, as another client of the broker sees them.

use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_auditor::Accepted;
use sagastream_proto::Envelope;
use sagastream_stack::{PATIENCE, wait_for};
use sagastream_transport::{KafkaSettings, encoding_of};
use std::time::Instant;

pub(crate) struct Topics {
    kafka: KafkaSettings,
    prefix: String,
}

impl Topics {
    pub(crate) fn new(brokers: &str, prefix: &str) -> Self {
        Self { kafka: KafkaSettings::new(brokers), prefix: prefix.into() }
    }

    /// Every committed record of a topic, which is named without the shop's prefix.
    pub(crate) fn records(&self, topic: &str) -> Result<Vec<OwnedMessage>> {
        let topic = format!("{}{topic}", self.prefix);
        let mut config = self.kafka.consumer("test-reader");
        let consumer: BaseConsumer = config.set("enable.partition.eof", "true").create()?;
        let partitions = consumer.fetch_metadata(Some(&topic), PATIENCE)?.topics()[0].partitions().len();
        assert!(partitions > 0, "{topic} doesn't exist");
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_range(&topic, 0, partitions as i32 - 1);
        assignment.set_all_offsets(Offset::Beginning)?;
        consumer.assign(&assignment)?;

        let (mut records, mut read_to_end, started) =
            (Vec::new(), std::collections::BTreeSet::new(), Instant::now());
        while read_to_end.len() < partitions {
            assert!(started.elapsed() < PATIENCE, "cannot read {topic} to its end");
            match consumer.poll(PATIENCE) {
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(read_to_end.insert(partition)),
                record => records.extend(record.transpose()?.map(|record| record.detach())),
            }
        }
        Ok(records)
    }

    pub(crate) fn messages(&self, topic: &str) -> Result<Vec<Envelope<'static>>> {
        let decode = |record: &OwnedMessage| {
            Ok(Envelope::decode(encoding_of(record), record.payload().unwrap_or_default())?.into_owned())
        };
        self.records(topic)?.iter().map(decode).collect()
    }

    /// The types of a topic's messages, in order for each saga.
    pub(crate) fn kinds(&self, topic: &str) -> Result<Vec<String>> {
        Ok(self.messages(topic)?.into_iter().map(|message| message.kind.into_owned()).collect())
    }

    /// The types of one order's messages on a topic.
    pub(crate) fn kinds_of(&self, topic: &str, order: &Accepted) -> Result<Vec<String>> {
        let own = self.messages(topic)?.into_iter().filter(|message| message.saga_id == order.saga_id);
        Ok(own.map(|message| message.kind.into_owned()).collect())
    }

    /// Sends a JSON message, and waits until `group` has committed past it.
    pub(crate) async fn send(&self, topic: &str, message: &Envelope<'_>, group: &str) -> Result<()> {
        let (topic, value) = (format!("{}{topic}", self.prefix), message.encode());
        let producer: FutureProducer = self.kafka.producer().create()?;
        let record = FutureRecord::to(&topic).key(&*message.saga_id).payload(&value);
        let sent = producer.send(record, PATIENCE).await.map_err(|(error, _)| error)?;

        let consumer: BaseConsumer = self.kafka.consumer(group).create()?;
        let mut partition = TopicPartitionList::new();
        partition.add_partition(&topic, sent.partition);
        let consumed = async || {
            let committed = consumer.committed_offsets(partition.clone(), PATIENCE)?.elements()[0].offset();
            Ok(matches!(committed, Offset::Offset(next) if next > sent.offset).then_some(()))
        };
        wait_for(&format!("{} to be consumed", message.kind), consumed).await
    }

    /// Waits until two members of `group` each have partitions of the topic.
    pub(crate) async fn wait_until_shared(&self, topic: &str, group: &str) -> Result<()> {
        let consumer: BaseConsumer = self.kafka.consumer("test-reader").create()?;
        let shared = async || {
            let list = consumer.fetch_group_list(Some(group), PATIENCE)?;
            let stable = list.groups().iter().filter(|group| group.state() == "Stable");
            let assignments =
                stable.flat_map(|group| group.members()).filter_map(|member| member.assignment());
            let readers = assignments.filter(|bytes| String::from_utf8_lossy(bytes).contains(topic));
            Ok((readers.count() == 2).then_some(()))
        };
        wait_for(&format!("{group} to share {topic}"), shared).await
    }

    /// Sends every message of a topic again, and waits until `group` has committed past the copies.
    pub(crate) async fn repeat(&self, topic: &str, group: &str) -> Result<()> {
        let messages = self.messages(topic)?;
        assert!(!messages.is_empty(), "{topic} has nothing to repeat");
        for message in &messages {
            self.send(topic, message, group).await?;
        }
        Ok(())
    }
}
