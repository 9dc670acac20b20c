//! The topic that holds every version of an application's definitions, each under its own key.

use super::partition_list;
use crate::Error;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Message, Offset};
use sagastream_transport::{KafkaSettings, Quiet};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(15);

type Stored = BTreeMap<Vec<u8>, Vec<u8>>;

/// Every definition by its key, and the topic's end offset. Blocks.
pub(crate) fn read(kafka: &KafkaSettings, topic: &str) -> KafkaResult<(Stored, i64)> {
    let consumer: BaseConsumer<_> = kafka
        .consumer(topic)
        .set("enable.partition.eof", "true")
        .set("fetch.wait.max.ms", "1")
        .create_with_context(Quiet)?;
    consumer.assign(&partition_list([(topic, 0, Offset::Beginning)])?)?;
    let (mut stored, mut end, began) = (Stored::new(), 0, Instant::now());
    while began.elapsed() < PATIENCE {
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(record)) => {
                end = record.offset() + 1;
                let key = record.key().unwrap_or_default().to_vec();
                match record.payload() {
                    Some(value) => stored.insert(key, value.to_vec()),
                    None => stored.remove(&key),
                };
            }
            // No transaction writes here, so the end cannot be reported early.
            Some(Err(KafkaError::PartitionEOF(_))) => return Ok((stored, end)),
            _ => {}
        }
    }
    Err(KafkaError::MessageConsumption(RDKafkaErrorCode::OperationTimedOut))
}

pub(crate) async fn write(
    kafka: &KafkaSettings,
    topic: &str,
    definitions: &[(String, Vec<u8>)],
) -> Result<(), Error> {
    let mut config = kafka.producer();
    // A repeat is harmless, and an idempotent producer takes half a second to start.
    config.set("enable.idempotence", "false").set("message.timeout.ms", PATIENCE.as_millis().to_string());
    let producer: FutureProducer<_> = config.create_with_context(Quiet)?;
    for (key, value) in definitions {
        let delivery = producer
            .send_result(FutureRecord::to(topic).partition(0).key(key).payload(value))
            .map_err(|(error, _)| error)?;
        delivery.await.map_err(|_| KafkaError::Canceled)?.map_err(|(error, _)| error)?;
    }
    Ok(())
}
