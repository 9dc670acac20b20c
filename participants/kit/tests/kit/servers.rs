//! One Kafka and one Postgres for all of a binary's tests, and the processor's side of the wire.

use anyhow::Result;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::{Header, Message, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Offset, TopicPartitionList};
use sagastream_proto::{CONTENT_TYPE_HEADER, Encoding, Envelope, Intent, Timestamp};
use sagastream_stack::{DataFolder, DatabaseServer, Kafka, PATIENCE, Postgres};
use sagastream_transport::{KafkaSettings, Topic, encoding_of, ensure_topics};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, mpsc};

pub(crate) struct Servers {
    pub(crate) kafka: KafkaSettings,
    pub(crate) postgres: DatabaseServer,
}

/// They run on a thread of their own, since each test's runtime ends with the test.
pub(crate) static SERVERS: LazyLock<Servers> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let folder = DataFolder::temporary().unwrap();
            let (kafka, postgres) =
                tokio::try_join!(Kafka::start(&folder), Postgres::start(&folder)).unwrap();
            let servers =
                Servers { kafka: KafkaSettings::new(kafka.brokers()), postgres: postgres.server().clone() };
            sender.send(servers).unwrap();
            std::future::pending::<()>().await;
        });
    });
    receiver.recv().expect("the servers start")
});

/// A JSON command with a new id, for the one step of `saga`.
pub(crate) fn command(
    kind: &str,
    intent: Intent,
    saga: &str,
    payload: impl Into<Vec<u8>>,
) -> Envelope<'static> {
    static SENT: AtomicU64 = AtomicU64::new(0);
    Envelope {
        message_id: format!("m-{}", SENT.fetch_add(1, Ordering::Relaxed)).into(),
        kind: kind.to_owned().into(),
        saga_id: saga.to_owned().into(),
        app: Some("app".into()),
        intent: Some(intent),
        idempotency_key: Some(format!("{saga}/step").into()),
        first_sent_at: Some(Timestamp::now()),
        payload: payload.into().into(),
        ..Envelope::default()
    }
}

/// Writes to one topic, and reads another from its start.
pub(crate) struct Wire {
    to: String,
    producer: FutureProducer,
    consumer: StreamConsumer,
}

impl Wire {
    pub(crate) async fn new(kafka: &KafkaSettings, to: &str, from: &str) -> Result<Self> {
        ensure_topics(kafka, &[Topic::new(to)]).await?;
        let counts = ensure_topics(kafka, &[Topic::new(from)]).await?;
        let consumer: StreamConsumer = kafka.consumer("test").create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(from, 0, counts[0].cast_signed() - 1);
        partitions.set_all_offsets(Offset::Beginning)?;
        consumer.assign(&partitions)?;
        Ok(Self { to: to.to_owned(), producer: kafka.producer().create()?, consumer })
    }

    pub(crate) async fn send_bytes(&self, key: &str, encoding: Encoding, value: &[u8]) -> Result<()> {
        let mut record = FutureRecord::to(&self.to).key(key).payload(value);
        let header = |value| Header { key: CONTENT_TYPE_HEADER, value: Some(value) };
        record.headers = encoding.content_type().map(|value| OwnedHeaders::new().insert(header(value)));
        self.producer.send(record, PATIENCE).await.map_err(|(error, _)| error)?;
        Ok(())
    }

    pub(crate) async fn send(&self, message: &Envelope<'_>) -> Result<()> {
        self.send_bytes(&message.saga_id, message.encoding, &message.encode()).await
    }

    pub(crate) async fn receive_bytes(&self) -> Result<(Encoding, Vec<u8>)> {
        // The client reports a broker's absence as errors, and recovers by itself.
        let next = async {
            loop {
                if let Ok(record) = self.consumer.recv().await {
                    return (encoding_of(&record), record.payload().unwrap_or_default().to_vec());
                }
            }
        };
        Ok(tokio::time::timeout(PATIENCE, next).await?)
    }

    pub(crate) async fn receive(&self) -> Result<Envelope<'static>> {
        let (encoding, value) = self.receive_bytes().await?;
        Ok(Envelope::decode(encoding, &value)?.into_owned())
    }

    /// Sends a command, and returns its reply. The relay may repeat earlier ones.
    pub(crate) async fn exchange(&self, command: &Envelope<'_>) -> Result<Envelope<'static>> {
        self.send(command).await?;
        self.reply_to(command).await
    }

    pub(crate) async fn reply_to(&self, command: &Envelope<'_>) -> Result<Envelope<'static>> {
        loop {
            let reply = self.receive().await?;
            if reply.causation_id.as_ref() == Some(&command.message_id) {
                assert_eq!((&reply.saga_id, &reply.app), (&command.saga_id, &command.app));
                assert_eq!(reply.encoding, command.encoding);
                return Ok(reply);
            }
        }
    }
}
