//! One application on a real broker, with a producer for its input and a reader of what it commits.

use crate::broker::Broker;
use crate::counter::Counter;
use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_processor::{Processor, Settings};
use sagastream_proto::{Encoding, Envelope};
use sagastream_stack::{Kafka, PATIENCE, wait_for};
use sagastream_transport::{DeadLetter, KafkaSettings, Topic, ensure_topics};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

pub(crate) type Instance = Processor<Counter>;

type Configs = &'static [(&'static str, &'static str)];

pub(crate) const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
pub(crate) const DOUBTS: &str = "transactions_in_doubt_total";
pub(crate) const RESTORED: &str = "restored_records_total";
pub(crate) const RUNNING: &str = r#"tasks{phase="running"}"#;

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
        Self::on(&Broker::shared().await?.kafka, app, 4).await
    }

    /// The same with this many tasks, and these settings for the changelog.
    pub(crate) async fn shaped(app: &str, tasks: u32, configs: Configs) -> Result<Self> {
        let kafka = &Broker::shared().await?.kafka;
        let changelog = Topic { name: format!("{app}.changelog"), partitions: tasks, configs };
        ensure_topics(&KafkaSettings::new(kafka.brokers()), &[changelog]).await?;
        Self::on(kafka, app, tasks).await
    }

    /// The application has four tasks unless it exists, and its input this many partitions.
    pub(crate) async fn on(broker: &Kafka, app: &str, input_partitions: u32) -> Result<Self> {
        let kafka = KafkaSettings::new(broker.brokers());
        let topic = |suffix: &str, partitions| Topic { partitions, ..Topic::new(format!("{app}.{suffix}")) };
        let changelog = Topic { configs: &[COMPACT], ..topic("changelog", 4) };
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
            accept_unsafe_replication: false,
            create_topics: true,
            standby: true,
            advertise: state_dir.display().to_string(),
        }
    }

    pub(crate) async fn launch(&self, state_dir: &Path) -> Result<Instance> {
        let machine = Counter { inputs: vec![self.input.clone()], output: format!("{}.out", self.app) };
        Ok(Processor::start(self.settings(state_dir), machine).await?)
    }

    /// The instance reaches the shared broker through its proxy alone.
    pub(crate) async fn launch_victim(&mut self, state_dir: &Path) -> Result<Instance> {
        let proxied = KafkaSettings::new(Broker::shared().await?.proxy.address().to_string());
        let direct = std::mem::replace(&mut self.kafka, proxied);
        let instance = self.launch(state_dir).await;
        self.kafka = direct;
        instance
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

    /// Has each of `keys` keys count once more, and checks that all have counted up to `total`.
    pub(crate) async fn count(&mut self, keys: usize, total: usize) -> Result<()> {
        self.add_to(keys);
        self.hear(keys * total).await?;
        self.assert_counted(keys, total);
        Ok(())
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

pub(crate) async fn reaches(instance: &Instance, name: &str, least: u64) -> Result<()> {
    let what = format!("{name} to reach {least}");
    wait_for(&what, async || Ok((metric(instance, name) >= least).then_some(()))).await
}

pub(crate) fn metric(instance: &Instance, name: &str) -> u64 {
    let metrics = instance.metrics();
    let value = metrics
        .lines()
        .find_map(|line| line.strip_prefix("sagastream_")?.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {name} in {metrics}")).parse().unwrap()
}
