//! Commits a step's outputs and offsets as one Kafka transaction.

mod batches;
mod writing;

use super::wire::{
    Call, Cluster, Coordinator, Identity, Routes, Setback, TRANSACTION_TIMEOUT, accepted, all_accepted,
    topic_name,
};
use crate::changelog::Position;
use crate::log::{Doubt, Generation, Producer};
use crate::outputs::Outputs;
use batches::{Queue, Sequences};
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, GroupId, InitProducerIdRequest,
    TransactionalId, TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::StrBytes;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use writing::Writing;

const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

const FIRST_BACKOFF: Duration = Duration::from_millis(1);
const MAX_BACKOFF: Duration = Duration::from_millis(100);

pub(crate) struct Transactions {
    id: TransactionalId,
    group: GroupId,
    /// Goes with every offset, so that other instances can find a task's owner.
    address: StrBytes,
    identity: Identity,
    sequences: Sequences,
    cluster: Cluster,
    /// When the work under way is given up.
    deadline: Instant,
}

impl Producer for Transactions {
    fn commit(
        &mut self,
        outputs: &Outputs,
        generation: &dyn Fn() -> Option<Arc<Generation>>,
    ) -> Result<Vec<(u32, i64)>, Doubt> {
        self.cluster.tidy();
        self.deadline = Instant::now() + TRANSACTION_TIMEOUT;
        let partitions: Vec<_> = self.persist(|this| {
            outputs.topics().iter().map(|topic| Ok(this.cluster.leaders(topic)?.len() as u32)).collect()
        })?;
        let queues = self.sequences.pack(
            outputs,
            &partitions,
            self.cluster.routes.batch_limit_bytes(),
            self.identity,
        )?;
        self.persist(|this| this.add_partitions(&queues))?;
        let mut writing = Writing::new(queues);
        self.persist(|this| writing.finish(&mut this.cluster, &this.id, this.deadline))?;
        // Only the offsets are fenced. Sent last, they cannot be accepted while a record is still on its way,
        // which the task's next owner would miss.
        self.persist(Self::add_group)?;
        self.persist(|this| {
            let generation =
                generation().ok_or_else(|| Doubt("a task has gone to another instance".into()))?;
            this.send_offsets(&outputs.offsets, &generation)
        })?;
        self.persist(Self::end)?;
        Ok(writing.checkpoints)
    }
}

impl Transactions {
    /// Fences every earlier producer with this id, and ends its transaction.
    pub(crate) fn connect(routes: &Routes, id: &str, group: &str, address: &str) -> Result<Self, Doubt> {
        let mut this = Self {
            id: StrBytes::from_string(id.to_owned()).into(),
            group: StrBytes::from_string(group.to_owned()).into(),
            address: StrBytes::from_string(address.to_owned()),
            identity: Identity::default(),
            sequences: Sequences::default(),
            cluster: Cluster::new(routes),
            deadline: Instant::now() + CONNECT_PATIENCE,
        };
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(this.id.clone()))
            .with_transaction_timeout_ms(TRANSACTION_TIMEOUT.as_millis() as i32);
        this.identity = this.persist(|this| {
            let answer = this.call(Coordinator::Transaction, &request)?;
            accepted(answer.error_code, format_args!("the transactional id {id}"))?;
            Ok(Identity { id: *answer.producer_id, epoch: answer.producer_epoch })
        })?;
        Ok(this)
    }

    /// Ends the producer that has this id, and aborts its transaction.
    pub(crate) fn fence(routes: &Routes, id: &str) -> Result<(), Doubt> {
        Self::connect(routes, id, "", "").map(drop)
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    fn add_partitions(&mut self, queues: &[Queue<'_>]) -> Result<(), Setback> {
        let topics = queues.chunk_by(|a, b| a.topic == b.topic).map(|queues| {
            AddPartitionsToTxnTopic::default()
                .with_name(topic_name(queues[0].topic))
                .with_partitions(queues.iter().map(|queue| queue.partition).collect())
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.identity.id.into())
            .with_v3_and_below_producer_epoch(self.identity.epoch)
            .with_v3_and_below_topics(topics.collect());
        let topics = self.call(Coordinator::Transaction, &request)?.results_by_topic_v3_and_below;
        let partitions = topics.iter().flat_map(|topic| &topic.results_by_partition);
        all_accepted(
            partitions.map(|partition| partition.partition_error_code),
            "the transaction's partitions",
        )
    }

    fn add_group(&mut self) -> Result<(), Setback> {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.identity.id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_group_id(self.group.clone());
        accepted(self.call(Coordinator::Transaction, &request)?.error_code, "the transaction's group")
    }

    fn send_offsets(&mut self, offsets: &[Position], generation: &Generation) -> Result<(), Setback> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for Position { topic, partition, offset } in offsets {
            let entry = TxnOffsetCommitRequestPartition::default()
                .with_partition_index(*partition)
                .with_committed_offset(*offset)
                .with_committed_metadata(Some(self.address.clone()));
            topics.entry(topic).or_default().push(entry);
        }
        let topics = topics.into_iter().map(|(topic, partitions)| {
            TxnOffsetCommitRequestTopic::default().with_name(topic_name(topic)).with_partitions(partitions)
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.identity.id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_group_id(self.group.clone())
            .with_generation_id_or_member_epoch(generation.number)
            .with_member_id(StrBytes::from_string(generation.member_id.clone()))
            .with_topics(topics.collect());
        let topics = self.call(Coordinator::Group, &request)?.topics;
        let partitions = topics.iter().flat_map(|topic| &topic.partitions);
        all_accepted(partitions.map(|partition| partition.error_code), "the offsets")
    }

    fn end(&mut self) -> Result<(), Setback> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.identity.id.into())
            .with_producer_epoch(self.identity.epoch)
            .with_committed(true);
        accepted(self.call(Coordinator::Transaction, &request)?.error_code, "the commit")
    }

    fn call<R: Call>(&mut self, kind: Coordinator, request: &R) -> Result<R::Response, Setback> {
        let key = match kind {
            Coordinator::Group => &self.group.0,
            Coordinator::Transaction => &self.id.0,
        };
        let coordinator = self.cluster.coordinator(kind, key)?;
        self.cluster.call(&coordinator, request, self.deadline)
    }

    /// Repeats `attempt` after each setback that can pass, until the deadline.
    fn persist<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T, Setback>) -> Result<T, Doubt> {
        let mut backoff = FIRST_BACKOFF;
        loop {
            match attempt(self) {
                Ok(done) => return Ok(done),
                Err(setback) if Instant::now() + backoff >= self.deadline => return Err(setback.into_doubt()),
                Err(Setback::Final(doubt)) => return Err(doubt),
                Err(Setback::Moved(_)) => self.cluster.forget_routes(),
                Err(Setback::Early(_)) => {}
            }
            std::thread::sleep(backoff);
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }
}
