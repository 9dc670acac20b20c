//! Writing one record, outside any transaction.

use super::{Line, Unanswered};
use crate::kafka::wire::{TRANSACTION_TIMEOUT, accepted, topic_name};
use crate::log::Doubt;
use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{
    Compression, NO_PARTITION_LEADER_EPOCH, NO_PRODUCER_EPOCH, NO_PRODUCER_ID, NO_SEQUENCE, Record,
    RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};
use sagastream_proto::{
    CONTENT_TYPE_HEADER, Encoding, TRACEPARENT_HEADER, Timestamp, TraceParent, partition_for,
};
use std::time::Instant;

const ALL_REPLICAS: i16 = -1;

#[derive(Clone, Debug, Default)]
pub struct Outgoing {
    pub topic: String,
    /// Without one, or if the topic has no such partition, the key decides.
    pub partition: Option<i32>,
    /// An empty one is sent as none.
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub encoding: Encoding,
    pub trace: Option<TraceParent>,
}

impl Line {
    /// Returns the record's offset once all replicas have it. It may be written twice.
    pub fn append(&mut self, record: &Outgoing) -> Result<i64, Unanswered> {
        let (topic, batch) = (record.topic.as_str(), encode(record)?);
        self.ask(|cluster| {
            let count = cluster.leaders(topic)?.len() as u32;
            let given = record.partition.filter(|given| given.cast_unsigned() < count);
            let partition = given.unwrap_or_else(|| partition_for(&record.key, count).cast_signed());
            let data =
                PartitionProduceData::default().with_index(partition).with_records(Some(batch.clone()));
            let data =
                TopicProduceData::default().with_name(topic_name(topic)).with_partition_data(vec![data]);
            let request = ProduceRequest::default()
                .with_acks(ALL_REPLICAS)
                .with_timeout_ms(TRANSACTION_TIMEOUT.as_millis() as i32)
                .with_topic_data(vec![data]);
            let leader = cluster.leader(topic, partition)?;
            let answers = cluster.call(&leader, &request, Instant::now() + TRANSACTION_TIMEOUT)?.responses;
            let answer = answers.iter().flat_map(|topic| &topic.partition_responses).next();
            let answer = answer.ok_or_else(|| Doubt(format!("Kafka left out {topic}")))?;
            accepted(answer.error_code, format_args!("a record for {topic}"))?;
            Ok(answer.base_offset)
        })
    }
}

fn encode(outgoing: &Outgoing) -> Result<Bytes, Doubt> {
    let content_type = outgoing.encoding.content_type().map(|name| (CONTENT_TYPE_HEADER, Bytes::from(name)));
    let trace = outgoing.trace.map(|trace| (TRACEPARENT_HEADER, trace.to_string().into()));
    let headers = content_type.into_iter().chain(trace);
    let record = Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: NO_PARTITION_LEADER_EPOCH,
        producer_id: NO_PRODUCER_ID,
        producer_epoch: NO_PRODUCER_EPOCH,
        timestamp_type: TimestampType::Creation,
        offset: 0,
        sequence: NO_SEQUENCE,
        timestamp: Timestamp::now().millis().cast_signed(),
        key: (!outgoing.key.is_empty()).then(|| Bytes::copy_from_slice(&outgoing.key)),
        value: Some(Bytes::copy_from_slice(&outgoing.value)),
        headers: headers.map(|(name, value)| (StrBytes::from_static_str(name), Some(value))).collect(),
    };
    let (mut bytes, options) =
        (Vec::new(), RecordEncodeOptions { version: 2, compression: Compression::None });
    RecordBatchEncoder::encode(&mut bytes, [&record], &options).map_err(Doubt::of)?;
    Ok(bytes.into())
}
