//! The servers that the tests share.

use anyhow::{Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use sagastream_stack::{DataFolder, Kafka, PATIENCE, Postgres, Process, wait_for};
use sagastream_transport::{KafkaSettings, Topic, ensure_topics};
use tokio::sync::OnceCell;

/// They end with the test process.
pub(crate) struct Servers {
    pub(crate) kafka: Kafka,
    pub(crate) postgres: Postgres,
}

impl Servers {
    pub(crate) async fn share() -> Result<&'static Self> {
        static SERVERS: OnceCell<Servers> = OnceCell::const_new();
        let start = async || {
            let folder = DataFolder::temporary()?;
            let (kafka, postgres) = tokio::try_join!(Kafka::start(&folder), Postgres::start(&folder))?;
            Ok(Self { kafka, postgres })
        };
        SERVERS.get_or_try_init(start).await
    }

    pub(crate) fn settings(&self) -> KafkaSettings {
        KafkaSettings::new(self.kafka.brokers())
    }

    pub(crate) async fn create_topics(&self, participant: &str, kinds: &[&str]) -> Result<()> {
        let topic = |kind| Topic { partitions: 4, ..Topic::new(format!("{participant}.{kind}")) };
        let topics: Vec<_> = kinds.iter().map(topic).collect();
        ensure_topics(&self.settings(), &topics).await?;
        let are_served =
            async || Ok(topics.iter().all(|topic| self.records(&topic.name).is_ok()).then_some(()));
        wait_for("the topics to be served", are_served).await
    }

    /// How many records were ever written to the topic.
    pub(crate) fn records(&self, topic: &str) -> Result<i64> {
        let client: BaseConsumer = self.settings().client().create()?;
        let partitions = client.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions().len() as i32;
        ensure!(partitions > 0, "there is no topic {topic}");
        (0..partitions).map(|partition| Ok(client.fetch_watermarks(topic, partition, PATIENCE)?.1)).sum()
    }

    /// Waits until the group has settled with a member for each of the processes.
    pub(crate) async fn await_members(&self, group: &str, processes: &mut [Process]) -> Result<()> {
        let (client, count): (BaseConsumer, _) = (self.settings().client().create()?, processes.len());
        let has_settled = async || {
            client.fetch_group_list(Some(group), PATIENCE).is_ok_and(|list| {
                list.groups().iter().any(|group| group.state() == "Stable" && group.members().len() == count)
            })
        };
        for process in processes {
            process.wait_until_ready(&has_settled).await?;
        }
        Ok(())
    }
}
