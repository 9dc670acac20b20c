//! Writing a transaction's batches: one request to each broker, for all the partitions that it leads.

use super::batches::Queue;
use crate::kafka::wire::{Address, Cluster, Setback, TRANSACTION_TIMEOUT, accepted, topic_name};
use crate::log::Doubt;
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, TransactionalId};
use std::collections::BTreeMap;
use std::time::Instant;

/// A request takes no more batches from this size on.
const MAX_REQUEST_BYTES: usize = 8 << 20;

const ALL_REPLICAS: i16 = -1;

pub(super) struct Writing<'a> {
    queues: Vec<Queue<'a>>,
    /// The partition and offset of each checkpoint that has been written.
    pub checkpoints: Vec<(u32, i64)>,
}

impl<'a> Writing<'a> {
    pub(super) fn new(queues: Vec<Queue<'a>>) -> Self {
        Self { queues, checkpoints: Vec::new() }
    }

    /// Writes whatever has not been acknowledged yet.
    pub(super) fn finish(
        &mut self,
        cluster: &mut Cluster,
        id: &TransactionalId,
        deadline: Instant,
    ) -> Result<(), Setback> {
        while !self.queues.is_empty() {
            let requests = self.next_requests(cluster, id)?;
            for (broker, request) in &requests {
                cluster.exchange(broker, |connection| connection.send(request))?;
            }
            // Every answer is read, even after a refusal, so that the connections can be used again.
            let mut outcome = Ok(());
            for broker in requests.keys() {
                let answers =
                    cluster.exchange(broker, |connection| connection.receive::<ProduceRequest>(deadline))?;
                for topic in answers.responses {
                    for answer in &topic.partition_responses {
                        let what = format_args!("records for partition {} of {}", answer.index, *topic.name);
                        let queue = self.queue(&topic.name, answer.index)?;
                        if answer.error_code == ResponseError::MessageTooLarge.code() {
                            cluster.routes.note_too_large(queue.batches[0].plain_bytes);
                        }
                        match accepted(answer.error_code, what) {
                            Ok(())
                                if queue
                                    .first_offset
                                    .take()
                                    .is_some_and(|first| first != answer.base_offset) =>
                            {
                                let task = answer.index;
                                return Err(Doubt(format!(
                                    "task {task}'s changelog has grown since its restore"
                                ))
                                .into());
                            }
                            Ok(()) => {
                                let checkpoint = queue.batches.pop_front().and_then(|batch| batch.checkpoint);
                                let task = answer.index.cast_unsigned();
                                self.checkpoints
                                    .extend(checkpoint.map(|index| (task, answer.base_offset + index)));
                            }
                            Err(setback @ Setback::Final(_)) => return Err(setback),
                            Err(setback) => outcome = Err(setback),
                        }
                    }
                }
            }
            self.queues.retain(|queue| !queue.batches.is_empty());
            outcome?;
        }
        Ok(())
    }

    /// A request may hold one batch for each partition. Its broker is connected before any is sent.
    fn next_requests(
        &self,
        cluster: &mut Cluster,
        id: &TransactionalId,
    ) -> Result<BTreeMap<Address, ProduceRequest>, Setback> {
        let (mut requests, mut len_bytes) = (BTreeMap::new(), 0);
        for Queue { topic, partition, batches, .. } in &self.queues {
            let leader = cluster.leader(topic, *partition)?;
            cluster.connect(&leader)?;
            let request = requests.entry(leader).or_insert_with(|| {
                ProduceRequest::default()
                    .with_transactional_id(Some(id.clone()))
                    .with_acks(ALL_REPLICAS)
                    .with_timeout_ms(TRANSACTION_TIMEOUT.as_millis() as i32)
            });
            let bytes = batches[0].bytes.clone();
            len_bytes += bytes.len();
            let data = PartitionProduceData::default().with_index(*partition).with_records(Some(bytes));
            match request.topic_data.last_mut().filter(|last| last.name.as_str() == *topic) {
                Some(last) => last.partition_data.push(data),
                None => request.topic_data.push(
                    TopicProduceData::default().with_name(topic_name(topic)).with_partition_data(vec![data]),
                ),
            }
            if len_bytes >= MAX_REQUEST_BYTES {
                break;
            }
        }
        Ok(requests)
    }

    fn queue(&mut self, topic: &str, partition: i32) -> Result<&mut Queue<'a>, Doubt> {
        (self.queues.iter_mut())
            .find(|queue| queue.partition == partition && queue.topic == topic && !queue.batches.is_empty())
            .ok_or_else(|| Doubt(format!("Kafka answered for records that {topic} was not sent")))
    }
}
