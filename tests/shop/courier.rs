//! Carries messages between the processor and the services, and loses or delays those that a test names.
//!
//! The saga's file names the participants `far-inventory` and `far-payment`, which no service is.

use anyhow::Result;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_proto::{Encoding, Envelope};
use sagastream_stack::Plan;
use sagastream_transport::{DEFAULT_PARTITIONS, KafkaSettings, Topic, ensure_topics};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

/// It carries JSON, and nothing of a saga until [`Courier::hold`] has been called for it.
pub(crate) struct Courier(Arc<Mutex<Bag>>);

struct Bag {
    producer: FutureProducer,
    /// By saga, the types that are held back.
    holds: HashMap<String, Vec<&'static str>>,
    /// With the topics that they are bound for.
    undelivered: Vec<(String, Envelope<'static>)>,
    picked_up: Vec<Envelope<'static>>,
}

impl Courier {
    pub(crate) async fn start(plan: &Plan) -> Result<Self> {
        let (kafka, prefix) = (KafkaSettings::new(&plan.brokers), &plan.prefix);
        let mut routes = HashMap::new();
        for name in ["inventory", "payment"] {
            routes.insert(format!("{prefix}far-{name}.commands"), format!("{prefix}{name}.commands"));
            routes.insert(format!("{prefix}{name}.replies"), format!("{prefix}far-{name}.replies"));
        }
        let topics: Vec<_> = routes.iter().flat_map(|(from, to)| [from, to]).map(Topic::new).collect();
        ensure_topics(&kafka, &topics).await?;
        let mut partitions = TopicPartitionList::new();
        for from in routes.keys() {
            partitions.add_partition_range(from, 0, DEFAULT_PARTITIONS.cast_signed() - 1);
        }
        partitions.set_all_offsets(Offset::Beginning)?;
        let consumer: StreamConsumer = kafka.consumer("courier").create()?;
        consumer.assign(&partitions)?;

        let producer = kafka.producer().create()?;
        let bag = Bag { producer, holds: HashMap::new(), undelivered: Vec::new(), picked_up: Vec::new() };
        let bag = Arc::new(Mutex::new(bag));
        let courier = Self(Arc::clone(&bag));
        tokio::spawn(async move {
            loop {
                let Ok(record) = consumer.recv().await else { continue };
                let message =
                    Envelope::decode(Encoding::Json, record.payload().unwrap()).unwrap().into_owned();
                let mut bag = bag.lock().unwrap();
                bag.picked_up.push(message.clone());
                bag.undelivered.push((routes[record.topic()].clone(), message));
                bag.deliver();
            }
        });
        Ok(courier)
    }

    /// From now on holds back just these types of the saga's messages, and delivers the rest, late or not.
    pub(crate) fn hold(&self, saga_id: &str, kinds: &[&'static str]) {
        let mut bag = self.0.lock().unwrap();
        bag.holds.insert(saga_id.into(), kinds.into());
        bag.deliver();
    }

    /// Throws away what is held back of the saga.
    pub(crate) fn lose_held(&self, saga_id: &str) {
        self.0.lock().unwrap().undelivered.retain(|(_, message)| message.saga_id != saga_id);
    }

    /// The saga's commands and replies, as they were picked up.
    pub(crate) fn picked_up(&self, saga_id: &str) -> Vec<Envelope<'static>> {
        self.0.lock().unwrap().picked_up.iter().filter(|it| it.saga_id == saga_id).cloned().collect()
    }
}

impl Bag {
    fn deliver(&mut self) {
        let passes = |(_, message): &mut (_, Envelope)| {
            self.holds.get(&*message.saga_id).is_some_and(|held| !held.contains(&&*message.kind))
        };
        for (topic, message) in self.undelivered.extract_if(.., passes) {
            let value = message.encode();
            let record = FutureRecord::to(&topic).key(&*message.saga_id).payload(&value);
            self.producer.send_result(record).map_err(|(error, _)| error).unwrap();
        }
    }
}
