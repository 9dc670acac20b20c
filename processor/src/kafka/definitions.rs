//! The topic that holds every version of an application's definitions, each under its own key, and
//! its number of tasks.

use super::{Reader, Routes};
use crate::error::{Error, patiently};
use crate::log::{Bound, Log};
use rdkafka::error::KafkaError;
use rdkafka::producer::{FutureProducer, FutureRecord};
use sagastream_transport::{KafkaSettings, Quiet};
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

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
    let mut reader = Reader::new(&Routes::new(kafka), "", String::new());
    let mut read_all = || {
        let mut bound = |bound| reader.bounds(&[(topic, 0)], bound).remove(0);
        let (mut stored, mut offset, end) = (BTreeMap::new(), bound(Bound::Beginning)?, bound(Bound::End)?);
        while offset < end {
            let page = reader.read(topic, 0, offset, &mut |record| match record.value {
                Some(value) => drop(stored.insert(record.key.to_vec(), value.to_vec())),
                None => drop(stored.remove(record.key)),
            })?;
            let next_offset = page.map(|page| page.next_offset).filter(|&next| next > offset);
            offset = next_offset.ok_or_else(|| Error::Away(format!("{topic} cannot be read to its end")))?;
        }
        Stored::of(stored, offset)
    };
    patiently(PATIENCE, &mut read_all)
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
