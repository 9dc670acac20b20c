//! Commits a step's outputs and offsets as one Kafka transaction.

use super::native::{Generation, Producer};
use super::{origin, position_list};
use crate::outputs::Outputs;
use rdkafka::TopicPartitionList;
use sagastream_proto::CONTENT_TYPE_HEADER;
use sagastream_transport::KafkaSettings;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

/// How long a dead instance's open transaction holds up the readers of its outputs, at most, before the
/// broker's next scan aborts it.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

/// Why a transaction may or may not have committed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Doubt(pub(super) String);

impl Doubt {
    pub(super) fn of(error: impl std::error::Error) -> Self {
        Self(error.to_string())
    }
}

pub(crate) struct Transactions {
    id: String,
    /// Gone after a doubt.
    producer: Option<Producer>,
    courier: Courier,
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
            // A transaction's records come in one burst, and are then flushed.
            .set("linger.ms", "100")
            // A step bounds its own size.
            .set("queue.buffering.max.messages", "0");
        let mut producer = Producer::new(&config)?;
        producer.init_transactions(CONNECT_PATIENCE)?;
        for topic in topics {
            producer.topic(topic)?;
        }
        Ok(Self { id: id.to_owned(), producer: Some(producer), courier: Courier::start()? })
    }

    /// A producer that has lost its brokers can wait for the group's coordinator for good, even once they
    /// are back. It is quicker to replace it than to wait for that doubt.
    pub(crate) fn is_suspect(&mut self) -> bool {
        self.producer.as_mut().is_none_or(Producer::has_had_trouble)
    }

    pub(crate) fn into_id(self) -> String {
        self.id
    }

    /// Returns each task's number with the changelog offset of its checkpoint. After a doubt, connect anew.
    pub(crate) fn commit(
        &mut self,
        outputs: &Outputs,
        generation: Arc<Generation>,
    ) -> Result<Vec<(u32, i64)>, Doubt> {
        let mut producer =
            self.producer.take().ok_or_else(|| Doubt("the producer has failed before".into()))?;
        producer.begin()?;
        let mut headers = Vec::new();
        for record in outputs.records() {
            let address = record.address;
            headers.clear();
            headers.extend(address.encoding.content_type().map(|name| (CONTENT_TYPE_HEADER, name.into())));
            headers.extend(
                address
                    .origin
                    .as_deref()
                    .map(|from| (origin::HEADER, origin::write(from, address.written_at).into())),
            );
            producer.produce(&record, &headers)?;
        }
        // Only the offsets are fenced. Sent last, they cannot be accepted while a record is still on its way,
        // which the task's next owner would miss.
        producer.flush(TRANSACTION_TIMEOUT)?;
        let offsets = position_list(&outputs.offsets).map_err(Doubt::of)?;
        let mut producer = self.courier.send_offsets(producer, offsets, generation)?;
        let checkpoints = producer.commit(TRANSACTION_TIMEOUT)?;
        self.producer = Some(producer);
        Ok(checkpoints)
    }
}

/// A thread that sends offsets, and can be given up on. If the group's coordinator goes away at the
/// wrong moment, librdkafka's call ignores its timeout and may never return (its issue 5456). The
/// thread never commits, so a transaction that was given up cannot commit later.
struct Courier {
    errands: Sender<(Producer, TopicPartitionList, Arc<Generation>)>,
    results: Receiver<Result<Producer, Doubt>>,
}

impl Courier {
    fn start() -> Result<Self, Doubt> {
        let ((errands, taken), (report, results)) = (channel::<(Producer, _, Arc<_>)>(), channel());
        let run = move || {
            for (mut producer, offsets, generation) in taken {
                let sent = producer.send_offsets(&offsets, &generation, TRANSACTION_TIMEOUT);
                // With nobody waiting, the producer is dropped here.
                drop(report.send(sent.map(|()| producer)));
            }
        };
        std::thread::Builder::new().name("courier".into()).spawn(run).map_err(Doubt::of)?;
        Ok(Self { errands, results })
    }

    fn send_offsets(
        &self,
        producer: Producer,
        offsets: TopicPartitionList,
        generation: Arc<Generation>,
    ) -> Result<Producer, Doubt> {
        self.errands.send((producer, offsets, generation)).map_err(Doubt::of)?;
        let unanswered = |_| Doubt("the group's coordinator did not take the offsets in time".into());
        self.results.recv_timeout(TRANSACTION_TIMEOUT).map_err(unanswered)?
    }
}
