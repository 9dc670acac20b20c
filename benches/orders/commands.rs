//! Plays the processor to one participant, in a closed loop.

use crate::table;
use anyhow::{Context, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord};
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_auditor::Latencies;
use sagastream_proto::{Encoding, Envelope, Intent, Timestamp, topics};
use sagastream_stack::PATIENCE;
use sagastream_transport::{KafkaSettings, Topic, ensure_topics};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The name and the bytes of each payload, and how many such commands are in flight.
const SIZES: [(&str, usize, usize); 2] = [("100 B", 100, 3000), ("100 kB", 100_000, 100)];

/// Sends `do` commands whose payload is `{"subject": TEXT}`.
pub(crate) struct Driver {
    producer: BaseProducer,
    consumer: BaseConsumer,
    topic: String,
    command: &'static str,
    success: &'static str,
    sent: usize,
}

impl Driver {
    pub(crate) async fn new(
        kafka: &KafkaSettings,
        participant: &str,
        [command, success]: [&'static str; 2],
    ) -> Result<Self> {
        let (topic, replies) = (topics::commands(participant), topics::replies(participant));
        let partitions = ensure_topics(kafka, &[Topic::new(&replies), Topic::new(&topic)]).await?[0];
        let consumer: BaseConsumer = kafka.consumer("driver").create()?;
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_range(&replies, 0, partitions.cast_signed() - 1);
        assignment.set_all_offsets(Offset::Beginning)?;
        consumer.assign(&assignment)?;
        Ok(Self { producer: kafka.producer().create()?, consumer, topic, command, success, sent: 0 })
    }

    /// Shares `seconds` among the sizes, and prints a row for each. Returns how many commands it sent. Fails
    /// unless each was answered once, with a success.
    pub(crate) async fn time(mut self, name: &'static str, seconds: u32) -> Result<usize> {
        let timing = move || {
            for (size, bytes, in_flight) in SIZES {
                let (sent_before, started) = (self.sent, Instant::now());
                let length = Duration::from_secs(seconds.into()) / SIZES.len() as u32;
                let latencies = self.saturate(bytes, in_flight, started + length)?;
                let rate = (self.sent - sent_before) as f64 / started.elapsed().as_secs_f64();
                table::row(&format!("{name}, {size}"), rate, &latencies);
            }
            Ok(self.sent)
        };
        tokio::task::spawn_blocking(timing).await?
    }

    fn saturate(&mut self, bytes: usize, in_flight: usize, until: Instant) -> Result<Latencies> {
        // Random text compresses as little as text can.
        let subject: String = std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect();
        let payload = serde_json::to_vec(&serde_json::json!({ "subject": subject }))?;
        let (mut open, mut samples) = (HashMap::new(), Vec::new());
        loop {
            while open.len() < in_flight && Instant::now() < until {
                open.insert(self.send(&payload)?, Instant::now());
            }
            if open.is_empty() {
                return Ok(Latencies::new(samples));
            }
            self.producer.poll(Duration::ZERO);
            let record = self.consumer.poll(PATIENCE).context("the answers have stopped")??;
            let reply = Envelope::decode(Encoding::Json, record.payload().unwrap_or_default())?;
            ensure!(reply.kind == self.success, "{} was answered {}", reply.saga_id, reply.kind);
            let sent_at = open.remove(&*reply.saga_id);
            samples.push(sent_at.with_context(|| format!("{} was answered twice", reply.saga_id))?.elapsed());
        }
    }

    /// Returns the saga's id.
    fn send(&mut self, payload: &[u8]) -> Result<String> {
        self.sent += 1;
        let saga_id = format!("saga-{}", self.sent);
        let command = Envelope {
            message_id: format!("m-{}", self.sent).into(),
            kind: self.command.into(),
            saga_id: saga_id.as_str().into(),
            app: Some("app".into()),
            intent: Some(Intent::Do),
            idempotency_key: Some(format!("{saga_id}/step").into()),
            first_sent_at: Some(Timestamp::now()),
            payload: payload.into(),
            ..Envelope::default()
        };
        let value = command.encode();
        let record = BaseRecord::to(&self.topic).key(&saga_id).payload(&value);
        self.producer.send(record).map_err(|(error, _)| error)?;
        Ok(saga_id)
    }
}
