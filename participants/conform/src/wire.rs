//! A participant's topics.

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::try_join_all;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaResult;
use rdkafka::message::{Header, Message, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use sagastream_proto::{CONTENT_TYPE_HEADER, Envelope, partition_for, topics};
use sagastream_transport::{KafkaSettings, Quiet};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

const PATIENCE: Duration = Duration::from_secs(15);
const MAX_COPIES: u32 = 32;

pub(crate) struct Wire {
    kafka: KafkaSettings,
    producer: FutureProducer<Quiet>,
    consumer: Arc<StreamConsumer<Quiet>>,
    /// In every id of this run.
    tag: String,
    heard: watch::Sender<Vec<OwnedMessage>>,
    pub(crate) commands_topic: String,
    pub(crate) replies_topic: String,
    partitions: u32,
    /// How many members of consumer groups hold partitions of the commands, as far as Kafka tells.
    pub(crate) readers: usize,
}

impl Wire {
    /// Will hear whatever is answered from now on. It joins no group, and creates no topic.
    pub(crate) async fn connect(kafka: &KafkaSettings, participant: &str, tag: &str) -> Result<Self> {
        let consumer = kafka.consumer(&format!("conform-{tag}")).create_with_context(Quiet)?;
        let mut producer = kafka.producer();
        producer.set("message.timeout.ms", PATIENCE.as_millis().to_string());
        let mut wire = Self {
            kafka: kafka.clone(),
            producer: producer.create_with_context(Quiet)?,
            consumer: Arc::new(consumer),
            tag: tag.into(),
            heard: watch::Sender::default(),
            commands_topic: topics::commands(participant),
            replies_topic: topics::replies(participant),
            partitions: 0,
            readers: 0,
        };
        let letters_topic = topics::dead_letters(participant);
        spawn_blocking(move || wire.survey(&letters_topic).map(|()| wire)).await?
    }

    fn survey(&mut self, letters_topic: &str) -> Result<()> {
        let brokers = self.kafka.brokers();
        // Asking for a topic by name can create it.
        let cluster = self.consumer.fetch_metadata(None, PATIENCE).with_context(|| {
            format!("cannot reach Kafka at {brokers}: check --brokers, and that the brokers are up")
        })?;
        let partitions = |name: &str| {
            cluster.topics().iter().find(|topic| topic.name() == name).map_or(0, |it| it.partitions().len())
        };
        for topic in [&self.commands_topic, &self.replies_topic] {
            ensure!(
                partitions(topic) > 0,
                "Kafka at {brokers} has no topic {topic}: create it, or start `sagastream run` on the saga once"
            );
        }
        let mut ends = TopicPartitionList::new();
        for topic in [&self.replies_topic, letters_topic] {
            for partition in 0..partitions(topic) as i32 {
                ends.add_partition_offset(topic, partition, Offset::End)?;
            }
        }
        // An assignment at `End` is resolved later, and could miss the first answers.
        let ends = self.resolve(&ends).with_context(|| format!("cannot read {}", self.replies_topic))?;
        self.consumer.assign(&ends)?;
        self.partitions = partitions(&self.commands_topic) as u32;
        self.readers = self.count_readers();
        Ok(())
    }

    /// A topic that was just created is listed a moment before its leaders serve it.
    fn resolve(&self, ends: &TopicPartitionList) -> KafkaResult<TopicPartitionList> {
        let began = Instant::now();
        loop {
            match self.consumer.offsets_for_times(ends.clone(), PATIENCE) {
                Err(_) if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(100)),
                resolved => return resolved,
            }
        }
    }

    fn count_readers(&self) -> usize {
        let Ok(groups) = self.consumer.fetch_group_list(None, PATIENCE) else { return 0 };
        // An assignment has each of its topics' names after that name's length.
        let topic = self.commands_topic.as_bytes();
        let named = [&(topic.len() as u16).to_be_bytes(), topic].concat();
        let members = groups.groups().iter().flat_map(|group| group.members());
        members.filter(|member| contains(member.assignment().unwrap_or_default(), &named)).count()
    }

    /// Gathers this run's answers and dead letters, for as long as it is polled.
    pub(crate) async fn listen(&self) -> std::convert::Infallible {
        loop {
            // The client recovers by itself. Until it has, commands go unanswered and are reported so.
            if let Ok(record) = self.consumer.recv().await
                && mentions(&record, &self.tag)
            {
                self.heard.send_modify(|heard| heard.push(record.detach()));
            }
        }
    }

    pub(crate) fn heard(&self) -> watch::Receiver<Vec<OwnedMessage>> {
        self.heard.subscribe()
    }

    /// Where the processor would send this saga's commands.
    pub(crate) fn home(&self, saga_id: &str) -> u32 {
        partition_for(saga_id.as_bytes(), self.partitions)
    }

    /// Two partitions or more, spread over the topic. They are the same one if it has no other.
    pub(crate) fn spread(&self) -> Vec<u32> {
        let copies = self.partitions.clamp(2, MAX_COPIES);
        (0..copies).map(|copy| copy * self.partitions / copies).collect()
    }

    /// Sends each command to its partition, all at once.
    pub(crate) async fn send(&self, commands: &[(u32, Envelope<'_>)]) -> Result<()> {
        let sends =
            commands.iter().map(|(partition, command)| self.write(&self.producer, *partition, command));
        try_join_all(sends).await.map(drop)
    }

    /// Writes the command to the log in a transaction, and then aborts that.
    pub(crate) async fn send_aborted(&self, partition: u32, command: &Envelope<'_>) -> Result<()> {
        let mut config = self.kafka.producer();
        config.set("transactional.id", format!("conform-{}", self.tag));
        // If we die, the open transaction holds up the partition's readers for this long.
        config.set("transaction.timeout.ms", PATIENCE.as_millis().to_string());
        let producer: FutureProducer<Quiet> = config.create_with_context(Quiet)?;
        let starting = producer.clone();
        spawn_blocking(move || starting.init_transactions(2 * PATIENCE))
            .await?
            .context("cannot use transactions")?;
        producer.begin_transaction()?;
        let written = self.write(&producer, partition, command).await;
        spawn_blocking(move || producer.abort_transaction(PATIENCE)).await?.context("cannot abort")?;
        written
    }

    async fn write(
        &self,
        producer: &FutureProducer<Quiet>,
        partition: u32,
        command: &Envelope<'_>,
    ) -> Result<()> {
        let (topic, value) = (&self.commands_topic, command.encode());
        let mut record =
            FutureRecord::to(topic).partition(partition.cast_signed()).key(&*command.saga_id).payload(&value);
        if let value @ Some(_) = command.encoding.content_type() {
            record = record.headers(OwnedHeaders::new().insert(Header { key: CONTENT_TYPE_HEADER, value }));
        }
        let sent = producer.send(record, PATIENCE).await;
        sent.map(drop).map_err(|(error, _)| anyhow!("cannot write to {topic}: {error}"))
    }
}

/// Goes by the bytes, so that it also finds an answer that cannot be read, or has an id in the wrong field.
pub(crate) fn mentions(record: &impl Message, id: &str) -> bool {
    [record.key(), record.payload()].into_iter().flatten().any(|bytes| contains(bytes, id.as_bytes()))
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
