//! Commits a step's outputs and offsets as one Kafka transaction.

use super::native::{Generation, Producer};
use super::{origin, position_list};
use crate::outputs::Outputs;
use sagastream_proto::CONTENT_TYPE_HEADER;
use sagastream_transport::KafkaSettings;
use std::time::Duration;

/// How long a dead instance's open transaction holds up the readers of its outputs, at most, before the
/// broker's next scan aborts it.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

/// Why a transaction may or may not have committed. Its producer must not be used again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Doubt(pub(super) String);

impl From<rdkafka::error::KafkaError> for Doubt {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self(error.to_string())
    }
}

pub(crate) struct Transactions {
    id: String,
    producer: Producer,
}

impl Transactions {
    /// Fences every earlier producer with this id, and ends its transaction.
    pub(crate) fn connect<'a>(
        kafka: &KafkaSettings,
        id: &str,
        topics: impl Iterator<Item = &'a str>,
    ) -> Result<Self, Doubt> {
        let mut config = kafka.producer();
        config
            .set("transactional.id", id)
            .set("transaction.timeout.ms", TRANSACTION_TIMEOUT.as_millis().to_string())
            // A partition's records come in one burst, and then travel while the offsets do.
            .set("linger.ms", "1")
            // A step bounds its own size.
            .set("queue.buffering.max.messages", "0");
        let mut producer = Producer::new(&config)?;
        producer.init_transactions(CONNECT_PATIENCE)?;
        for topic in topics {
            producer.topic(topic)?;
        }
        Ok(Self { id: id.to_owned(), producer })
    }

    pub(crate) fn into_id(self) -> String {
        self.id
    }

    /// Returns each task's number with the changelog offset of its checkpoint.
    pub(crate) fn commit(
        &mut self,
        outputs: &Outputs,
        generation: &Generation,
    ) -> Result<Vec<(u32, i64)>, Doubt> {
        let producer = &mut self.producer;
        producer.begin()?;
        let mut headers = Vec::new();
        for record in outputs.records() {
            let address = record.address;
            headers.clear();
            headers.extend(address.encoding.content_type().map(|name| (CONTENT_TYPE_HEADER, name.into())));
            headers
                .extend(address.origin.as_deref().map(|from| (origin::HEADER, origin::write(from).into())));
            producer.produce(&record, &headers)?;
        }
        producer.send_offsets(&position_list(&outputs.offsets)?, generation, TRANSACTION_TIMEOUT)?;
        producer.commit(TRANSACTION_TIMEOUT)
    }
}
