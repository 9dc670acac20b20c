//! The topic that holds every version of an application's definitions, each under its own key, and
//! its number of tasks.

use super::partition_list;
use crate::Error;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Message, Offset};
use sagastream_transport::{KafkaSettings, Quiet};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(15);

/// No definition has this key, because a name holds no control character. The value is in decimal.
const TASKS_KEY: &str = "\0tasks";

/// What the topic holds.
#[derive(Default)]
pub(crate) struct Stored {
    /// By their keys.
    pub definitions: BTreeMap<Vec<u8>, Vec<u8>>,
    /// How many the application had when it was first started.
    pub tasks: Option<u32>,
    /// The topic's end offset.
    pub end: i64,
}

impl Stored {
    fn of(mut definitions: BTreeMap<Vec<u8>, Vec<u8>>, end: i64) -> Result<Self, Error> {
        let parse = |value: Vec<u8>| {
            let tasks = String::from_utf8_lossy(&value).parse().map(NonZeroU32::get);
            tasks.map_err(|error| Error::Corrupt(format!("the number of tasks: {error}")))
        };
        let tasks = definitions.remove(TASKS_KEY.as_bytes()).map(parse).transpose()?;
        Ok(Self { definitions, tasks, end })
    }

    /// The records that the topic lacks, for it to hold `definitions` and a number of tasks.
    pub(crate) fn lacks(
        &self,
        mut definitions: Vec<(String, Vec<u8>)>,
        tasks: u32,
    ) -> Vec<(String, Vec<u8>)> {
        definitions.retain(|(key, _)| !self.definitions.contains_key(key.as_bytes()));
        definitions.extend(self.tasks.is_none().then(|| (TASKS_KEY.into(), tasks.to_string().into())));
        definitions
    }
}

/// Blocks.
pub(crate) fn read(kafka: &KafkaSettings, topic: &str) -> Result<Stored, Error> {
    let consumer: BaseConsumer<_> = kafka
        .consumer(topic)
        .set("enable.partition.eof", "true")
        .set("fetch.wait.max.ms", "1")
        .create_with_context(Quiet)?;
    consumer.assign(&partition_list([(topic, 0, Offset::Beginning)])?)?;
    let (mut stored, mut end, began) = (BTreeMap::new(), 0, Instant::now());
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
            Some(Err(KafkaError::PartitionEOF(_))) => return Stored::of(stored, end),
            _ => {}
        }
    }
    Err(KafkaError::MessageConsumption(RDKafkaErrorCode::OperationTimedOut).into())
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
