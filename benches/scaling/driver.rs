//! Plays the application, inventory and payment over Kafka, on a thread of its own.

use crate::ledger::{Input, Ledger};
use crate::{APP, TASKS};
use anyhow::{Context, Result, anyhow};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_proto::{Encoding, Envelope, topics};
use sagastream_transport::{KafkaSettings, Topic, ensure_topics};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(5);

/// When new sagas start. Those under way are answered whatever the load.
#[derive(Clone, Copy)]
pub(crate) enum Load {
    Off,
    /// Evenly spaced, whatever the answers.
    Steady {
        next: Instant,
        gap: Duration,
    },
    /// Whenever fewer than this many are under way.
    InFlight(u64),
}

impl Load {
    pub(crate) fn steady(sagas_a_second: u32) -> Self {
        Self::Steady { next: Instant::now(), gap: Duration::from_secs(1) / sagas_a_second }
    }

    /// Takes the next start, if one is due.
    fn take(&mut self, in_flight: u64) -> bool {
        match self {
            Self::Steady { next, gap } if *next <= Instant::now() => {
                *next += *gap;
                true
            }
            Self::InFlight(limit) => in_flight < *limit,
            Self::Steady { .. } | Self::Off => false,
        }
    }
}

pub(crate) struct Play {
    pub load: Load,
    pub ledger: Ledger,
}

/// Dropping it ends its thread.
pub(crate) struct Driver {
    play: Arc<Mutex<Play>>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Driver {
    pub(crate) async fn start(kafka: &KafkaSettings) -> Result<Self> {
        let outputs = [topics::commands("inventory"), topics::commands("payment"), "order.events".into()];
        let inputs = [topics::requests(APP), topics::replies("inventory"), topics::replies("payment")];
        let all: Vec<Topic> = outputs.iter().chain(&inputs).map(Topic::new).collect();
        ensure_topics(kafka, &all).await?;

        let mut partitions = TopicPartitionList::new();
        for topic in &outputs {
            partitions.add_partition_range(topic, 0, TASKS.cast_signed() - 1);
        }
        partitions.set_all_offsets(Offset::Beginning)?;
        let consumer: BaseConsumer = kafka.consumer("driver").create()?;
        consumer.assign(&partitions)?;
        let producer = (kafka.producer())
            .set("linger.ms", "10")
            .set("delivery.report.only.error", "true")
            .set("queue.buffering.max.messages", "1000000")
            .create()?;

        let play = Arc::new(Mutex::new(Play { load: Load::Off, ledger: Ledger::new() }));
        let shared = Arc::downgrade(&play);
        Ok(Self { play, thread: Some(std::thread::spawn(move || drive(&shared, &consumer, &producer))) })
    }

    pub(crate) fn play(&self) -> MutexGuard<'_, Play> {
        lock(&self.play)
    }

    /// Fails once the processor has sent something wrong.
    pub(crate) fn check(&mut self) -> Result<()> {
        let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) else { return Ok(()) };
        thread.join().map_err(|_| anyhow!("the driver panicked"))?
    }
}

fn lock(play: &Mutex<Play>) -> MutexGuard<'_, Play> {
    play.lock().expect("no holder panics")
}

fn drive(
    play: &Weak<Mutex<Play>>,
    consumer: &BaseConsumer,
    producer: &ThreadedProducer<DefaultProducerContext>,
) -> Result<()> {
    let send = |Input { topic, key, value }| {
        producer.send(BaseRecord::to(&topic).key(&key).payload(&value)).map_err(|(error, _)| error)
    };
    while let Some(play) = play.upgrade() {
        let record = consumer.poll(POLL).transpose().context("cannot read the processor's outputs")?;
        let Play { load, ledger } = &mut *lock(&play);
        if let Some(record) = record {
            let output = Envelope::decode(Encoding::Json, record.payload().unwrap_or_default())?;
            ledger.receive(&output)?.map(send).transpose()?;
        }
        while load.take(ledger.in_flight()) {
            send(ledger.start())?;
        }
    }
    Ok(())
}
