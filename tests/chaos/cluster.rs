//! The Kafka cluster, as a client sees it that goes round the proxies.

use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::metadata::Metadata;
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_stack::{Kafka, PATIENCE, wait_for};
use sagastream_transport::KafkaSettings;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::task::spawn_blocking;

const REPLICAS: usize = 3;
const QUESTION_PATIENCE: Duration = Duration::from_secs(5);
const PAUSE_BETWEEN_QUESTIONS: Duration = Duration::from_millis(500);

pub(crate) struct Cluster([String; 3]);

impl Cluster {
    pub(crate) fn new(brokers: &[Kafka; 3]) -> Self {
        Self(brokers.each_ref().map(Kafka::brokers))
    }

    pub(crate) fn brokers(&self) -> String {
        self.0.join(",")
    }

    /// Waits until there are three brokers, and three replicas of every partition are in sync. It doesn't
    /// ask the broker that was `out`, whose view may be stale.
    pub(crate) async fn wait_until_in_sync(&self, out: usize) -> Result<()> {
        let in_sync = |cluster: Metadata| {
            let mut partitions = cluster.topics().iter().flat_map(|topic| topic.partitions());
            cluster.brokers().len() == REPLICAS
                && partitions.all(|partition| partition.isr().len() == REPLICAS)
        };
        wait_for("three replicas of every partition to be in sync", async || {
            tokio::time::sleep(PAUSE_BETWEEN_QUESTIONS).await;
            let client = client(&self.0[(out + 1) % REPLICAS])?;
            let asking = move || client.fetch_metadata(None, QUESTION_PATIENCE).is_ok_and(in_sync);
            Ok(spawn_blocking(asking).await?.then_some(()))
        })
        .await
    }

    /// The ids of a group's members, or none if the group is rebalancing or cannot be reached.
    pub(crate) async fn members(&self, group: String) -> Result<Vec<String>> {
        let client = client(&self.brokers())?;
        let asking = move || {
            let list = client.fetch_group_list(Some(&group), QUESTION_PATIENCE);
            let stable = list.iter().flat_map(|list| list.groups()).filter(|group| group.state() == "Stable");
            stable.flat_map(|group| group.members()).map(|member| member.id().to_owned()).collect()
        };
        Ok(spawn_blocking(asking).await?)
    }

    /// Passes the value of each committed record of a topic to `each`. It blocks.
    pub(crate) fn read(&self, topic: &str, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let client = client(&self.brokers())?;
        let partitions = client.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions().len();
        ensure!(partitions > 0, "the topic {topic} doesn't exist");
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_range(topic, 0, partitions as i32 - 1);
        assignment.set_all_offsets(Offset::Beginning)?;
        client.assign(&assignment)?;
        let mut read_to_end = BTreeSet::new();
        while read_to_end.len() < partitions {
            match client.poll(PATIENCE).with_context(|| format!("cannot read {topic} to its end"))? {
                Err(KafkaError::PartitionEOF(partition)) => drop(read_to_end.insert(partition)),
                record => each(record?.payload().unwrap_or_default())?,
            }
        }
        Ok(())
    }
}

fn client(brokers: &str) -> Result<BaseConsumer> {
    Ok(KafkaSettings::new(brokers).consumer("chaos").set("enable.partition.eof", "true").create()?)
}
