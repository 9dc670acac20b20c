//! Writing the API's requests and operations to Kafka.

use parking_lot::Mutex;
use rdkafka::error::KafkaResult;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use sagastream_proto::TRACEPARENT_HEADER;
use sagastream_transport::{ClosedAside, KafkaSettings, Quiet};
use std::sync::Arc;
use std::time::Duration;

/// After this a record is given up, unless it is on its way to a broker.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(8);

/// Even then.
const PATIENCE: Duration = Duration::from_secs(10);

type Shared = Arc<ClosedAside<FutureProducer<Quiet>>>;

pub(crate) struct Writer {
    kafka: KafkaSettings,
    /// Made at its first use, so that an instance that nobody writes through has none.
    producer: Mutex<Option<Shared>>,
}

impl Writer {
    pub(crate) fn new(kafka: &KafkaSettings) -> Self {
        Self { kafka: kafka.clone(), producer: Mutex::default() }
    }

    /// Returns once all replicas in sync have the record. After an error, they may have it all the same.
    pub(crate) async fn write(
        &self,
        topic: &str,
        key: &str,
        value: &str,
        traceparent: Option<String>,
    ) -> Result<(), String> {
        let producer = self.producer(topic).map_err(|error| error.to_string())?;
        let mut record = FutureRecord::to(topic).key(key).payload(value);
        record.headers = traceparent
            .map(|value| OwnedHeaders::new().insert(Header { key: TRACEPARENT_HEADER, value: Some(&value) }));
        match tokio::time::timeout(PATIENCE, producer.send(record, Duration::ZERO)).await {
            Ok(sent) => sent.map(drop).map_err(|(error, _)| error.to_string()),
            Err(_) => Err(format!("no answer within {} s", PATIENCE.as_secs())),
        }
    }

    fn producer(&self, topic: &str) -> KafkaResult<Shared> {
        let mut slot = self.producer.lock();
        // An idempotent producer that has lost track of its sequence is of no more use.
        if let Some(producer) = slot.as_ref().filter(|producer| producer.client().fatal_error().is_none()) {
            return Ok(Arc::clone(producer));
        }
        let mut config = self.kafka.producer();
        config
            .set("linger.ms", "0")
            .set("retry.backoff.ms", "50")
            // A new connection waits for half of this after the last one.
            .set("reconnect.backoff.ms", "20")
            .set("queue.buffering.max.kbytes", "65536")
            .set("message.timeout.ms", DELIVERY_TIMEOUT.as_millis().to_string());
        let producer: Shared = Arc::new(ClosedAside::new(config.create_with_context(Quiet)?));
        hasten(Arc::clone(&producer), topic.to_owned());
        Ok(Arc::clone(slot.insert(producer)))
    }
}

/// A new producer sends nothing until it has an id. librdkafka asks for one every half second, and whenever metadata
/// arrives; but the first metadata closes the only connection, to the bootstrap broker.
fn hasten(producer: Shared, topic: String) {
    tokio::task::spawn_blocking(move || {
        for _ in 0..2 {
            // A write reports any trouble itself.
            let _ = producer.client().fetch_metadata(Some(&topic), Duration::from_millis(250));
        }
    });
}
