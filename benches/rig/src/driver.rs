//! Plays the application, inventory and payment over Kafka, on a thread of its own.

use crate::{Input, Ledger, Shape};
use anyhow::{Context, Result, anyhow};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_proto::{CONTENT_TYPE_HEADER, Envelope, topics};
use sagastream_transport::{DEFAULT_PARTITIONS, KafkaSettings, Topic, encoding_of, ensure_topics};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(5);

type Producer = ThreadedProducer<DefaultProducerContext>;

/// Whom a driver plays to, and how.
#[derive(Clone)]
pub struct Script {
    pub app: String,
    /// As in [`sagastream_stack::with_prefix`].
    pub prefix: String,
    pub shape: Shape,
    /// How long a record waits for others to share its request.
    pub linger: Duration,
}

impl Script {
    pub fn new(app: &str) -> Self {
        let linger = Duration::from_millis(10);
        Self { app: app.into(), prefix: String::new(), shape: Shape::default(), linger }
    }
}

/// When new sagas start. Those under way are answered whatever the load.
#[derive(Clone, Copy)]
pub enum Load {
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
    pub fn steady(sagas_a_second: u32) -> Self {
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

pub struct Play {
    pub load: Load,
    pub ledger: Ledger,
}

/// Dropping it ends its thread.
pub struct Driver {
    play: Arc<Mutex<Play>>,
    producer: Producer,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Driver {
    pub async fn start(kafka: &KafkaSettings, script: Script) -> Result<Self> {
        let [inventory, payment, outcomes] =
            ["inventory", "payment", "order.events"].map(|name| [&script.prefix, name].concat());
        let outputs = [topics::commands(&inventory), topics::commands(&payment), outcomes];
        let inputs = [topics::requests(&script.app), topics::replies(&inventory), topics::replies(&payment)];
        let all: Vec<Topic> = outputs.iter().chain(&inputs).map(Topic::new).collect();
        ensure_topics(kafka, &all).await?;

        let mut partitions = TopicPartitionList::new();
        for topic in &outputs {
            partitions.add_partition_range(topic, 0, DEFAULT_PARTITIONS.cast_signed() - 1);
        }
        partitions.set_all_offsets(Offset::Beginning)?;
        let consumer: BaseConsumer = kafka.consumer("driver").create()?;
        consumer.assign(&partitions)?;
        let producer: Producer = (kafka.producer())
            .set("linger.ms", script.linger.as_millis().to_string())
            .set("delivery.report.only.error", "true")
            .set("queue.buffering.max.messages", "1000000")
            .create()?;

        let play = Arc::new(Mutex::new(Play { load: Load::Off, ledger: Ledger::new(script) }));
        let (shared, sender) = (Arc::downgrade(&play), producer.clone());
        let thread = Some(std::thread::spawn(move || drive(&shared, &consumer, &sender)));
        Ok(Self { play, producer, thread })
    }

    /// Queues a record of which the ledger knows nothing.
    pub fn send(&self, input: &Input) -> Result<()> {
        send(&self.producer, input)
    }

    pub fn play(&self) -> MutexGuard<'_, Play> {
        lock(&self.play)
    }

    /// Fails once the processor has sent something wrong.
    pub fn check(&mut self) -> Result<()> {
        let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) else { return Ok(()) };
        thread.join().map_err(|_| anyhow!("the driver panicked"))?
    }
}

fn lock(play: &Mutex<Play>) -> MutexGuard<'_, Play> {
    play.lock().expect("no holder panics")
}

fn send(producer: &Producer, Input { topic, key, value, encoding }: &Input) -> Result<()> {
    let mut record = BaseRecord::to(topic).key(key).payload(value);
    let header = |value| Header { key: CONTENT_TYPE_HEADER, value: Some(value) };
    record.headers =
        encoding.content_type().map(|value| OwnedHeaders::new_with_capacity(1).insert(header(value)));
    Ok(producer.send(record).map_err(|(error, _)| error)?)
}

fn drive(play: &Weak<Mutex<Play>>, consumer: &BaseConsumer, producer: &Producer) -> Result<()> {
    while let Some(play) = play.upgrade() {
        let record = consumer.poll(POLL).transpose().context("cannot read the processor's outputs")?;
        let Play { load, ledger } = &mut *lock(&play);
        if let Some(record) = record {
            let output = Envelope::decode(encoding_of(&record), record.payload().unwrap_or_default())?;
            ledger.receive(&output)?.map(|reply| send(producer, &reply)).transpose()?;
        }
        while load.take(ledger.in_flight()) {
            send(producer, &ledger.start())?;
        }
    }
    Ok(())
}
