//! One application on a real broker, with a producer for its input and a reader of what it commits.

use crate::counter::Counter;
use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_processor::{Processor, Settings};
use sagastream_proto::{Encoding, Envelope};
use sagastream_stack::{DataFolder, Kafka, PATIENCE, wait_for};
use sagastream_transport::{DeadLetter, KafkaSettings, Topic, ensure_topics};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;
use tokio::sync::OnceCell;

pub(crate) type Instance = Processor<Counter>;

pub(crate) struct Rig {
    pub kafka: KafkaSettings,
    pub app: String,
    pub input: String,
    pub accept_lost_input: bool,
    producer: ThreadedProducer<DefaultProducerContext>,
    reader: BaseConsumer,
    /// What the machine has said for each key, in order.
    pub said: BTreeMap<String, Vec<String>>,
    pub dead_letters: Vec<DeadLetter>,
}

impl Rig {
    /// On the broker that the tests share.
    pub(crate) async fn new(app: &str) -> Result<Self> {
        static BROKER: OnceCell<(DataFolder, Kafka)> = OnceCell::const_new();
        let boot = async || {
            let folder = DataFolder::temporary()?;
            Kafka::start(&folder).await.map(|kafka| (folder, kafka))
        };
        Self::on(&BROKER.get_or_try_init(boot).await?.1, app, 4).await
    }

    /// The application has four tasks, and its input this many partitions.
    pub(crate) async fn on(broker: &Kafka, app: &str, input_partitions: u32) -> Result<Self> {
        let kafka = KafkaSettings::new(broker.brokers());
        let topic = |suffix: &str, partitions| Topic { partitions, ..Topic::new(format!("{app}.{suffix}")) };
        let changelog = Topic { configs: &[("cleanup.policy", "compact")], ..topic("changelog", 4) };
        ensure_topics(&kafka, &[changelog, topic("in", input_partitions), topic("out", 1), topic("dlt", 1)])
            .await?;
        let reader: BaseConsumer = kafka.consumer("reader").create()?;
        let mut outputs = TopicPartitionList::new();
        for suffix in ["out", "dlt"] {
            outputs.add_partition_offset(&format!("{app}.{suffix}"), 0, Offset::Beginning)?;
        }
        reader.assign(&outputs)?;
        let (producer, input) = (kafka.producer().create()?, format!("{app}.in"));
        Ok(Self {
            kafka,
            app: app.into(),
            input,
            accept_lost_input: false,
            producer,
            reader,
            said: BTreeMap::new(),
            dead_letters: Vec::new(),
        })
    }

    pub(crate) fn settings(&self, state_dir: &Path) -> Settings {
        Settings {
            app: self.app.clone(),
            kafka: self.kafka.clone(),
            state_dir: state_dir.into(),
            accept_lost_input: self.accept_lost_input,
            standby: true,
            advertise: state_dir.display().to_string(),
        }
    }

    pub(crate) async fn launch(&self, state_dir: &Path) -> Result<Instance> {
        let machine = Counter { inputs: vec![self.input.clone()], output: format!("{}.out", self.app) };
        Ok(Processor::start(self.settings(state_dir), machine).await?)
    }

    /// Launches an instance and waits until it is ready.
    pub(crate) async fn start(&self, state_dir: &Path) -> Result<Instance> {
        let instance = self.launch(state_dir).await?;
        wait_for("the instance's tasks", async || Ok(instance.is_ready().then_some(()))).await?;
        Ok(instance)
    }

    pub(crate) fn send(&self, key: &str, kind: &str) {
        self.send_raw(None, key, message(key, kind).as_bytes());
    }

    pub(crate) fn send_raw(&self, partition: Option<i32>, key: &str, value: &[u8]) {
        self.send_record(BaseRecord { partition, ..BaseRecord::to(&self.input).key(key).payload(value) });
    }

    pub(crate) fn send_record(&self, record: BaseRecord<'_, str, [u8]>) {
        self.producer.send(record).map_err(|(error, _)| error).unwrap();
    }

    pub(crate) fn flush(&self) -> Result<()> {
        Ok(self.producer.flush(PATIENCE)?)
    }

    /// Reads what is committed until `done` holds.
    pub(crate) async fn read_until(&mut self, what: &str, done: impl Fn(&Self) -> bool) -> Result<()> {
        wait_for(what, async || {
            while let Some(polled) = self.reader.poll(Duration::ZERO) {
                let Ok(record) = polled else { continue };
                let value = record.payload().unwrap_or_default();
                if record.topic().ends_with(".dlt") {
                    self.dead_letters.push(serde_json::from_slice(value)?);
                } else {
                    let envelope = Envelope::decode(Encoding::Json, value)?;
                    self.said.entry(envelope.saga_id.into()).or_default().push(envelope.kind.into());
                }
            }
            Ok(done(self).then_some(()))
        })
        .await
    }

    /// Waits until the machine has said this many things in all.
    pub(crate) async fn hear(&mut self, count: usize) -> Result<()> {
        self.read_until(&format!("{count} outputs"), |rig| {
            rig.said.values().map(Vec::len).sum::<usize>() >= count
        })
        .await
    }

    /// Checks that each key counted from 1 to `total`, with no gap and no repeat.
    pub(crate) fn assert_counted(&self, keys: usize, total: usize) {
        let expected: Vec<String> = (1..=total).map(|count| format!("Add {count}")).collect();
        assert_eq!(self.said.len(), keys);
        for (key, said) in &self.said {
            assert_eq!(said, &expected, "{key}");
        }
    }

    /// Sends each of `keys` keys one `Add`.
    pub(crate) fn add_to(&self, keys: usize) {
        (0..keys).for_each(|key| self.send(&format!("key-{key}"), "Add"));
    }
}

pub(crate) fn message(key: &str, kind: &str) -> String {
    format!(r#"{{"messageId":"m","type":"{kind}","sagaId":"{key}"}}"#)
}

pub(crate) async fn total(instance: &Instance, key: &str) -> Result<Option<u64>> {
    Ok(instance.read(key, |_, count| count.map(|count| count.total)).await?)
}

pub(crate) fn metric(instance: &Instance, name: &str) -> u64 {
    let metrics = instance.metrics();
    let value = metrics
        .lines()
        .find_map(|line| line.strip_prefix("sagastream_")?.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in {metrics}")).parse().unwrap()
}
