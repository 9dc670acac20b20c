//! The two Kafkas that the contract is tested on.

use crate::kafka::{self, Reader, Routes};
use crate::log::{Generation, Log, Producer};
use crate::simulation::kafka::{Broker, Link, Transactions};
use anyhow::{Context, Result, ensure};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use sagastream_stack::{DataFolder, Kafka, PATIENCE};
use sagastream_transport::{KafkaSettings, Quiet, Topic, ensure_topics};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;

/// A group with one member, and an empty topic with at least two partitions.
pub(super) trait Cluster {
    fn topic(&self) -> &str;

    fn log(&self, instance: &str) -> impl Log + use<Self>;

    /// An instance has one transactional id.
    fn connect(&self, instance: &str) -> Result<impl Producer + use<Self>>;

    /// Has the member join, or rejoin.
    fn next_generation(&mut self) -> Result<Arc<Generation>>;

    /// In partition 0.
    fn delete_before(&self, offset: i64) -> Result<()>;

    /// Between two looks at something that the brokers do by themselves.
    fn pause(&self);
}

pub(super) struct InMemory(Rc<RefCell<Broker>>);

impl InMemory {
    pub(super) fn new() -> Self {
        let mut broker = Broker::new(None);
        broker.group.join("member");
        Self(Rc::new(RefCell::new(broker)))
    }
}

impl Cluster for InMemory {
    fn topic(&self) -> &str {
        "topic"
    }

    fn log(&self, instance: &str) -> impl Log + use<> {
        Link::new(&self.0, instance)
    }

    fn connect(&self, instance: &str) -> Result<impl Producer + use<>> {
        Ok(Transactions::connect(&Link::new(&self.0, instance), 0)?)
    }

    fn next_generation(&mut self) -> Result<Arc<Generation>> {
        let group = &mut self.0.borrow_mut().group;
        group.reshuffle();
        group.rebalance();
        Ok(Arc::new(group.sync("member").context("no assignment")?.generation))
    }

    fn delete_before(&self, offset: i64) -> Result<()> {
        self.0.borrow_mut().partition(self.topic(), 0).delete_before(offset);
        Ok(())
    }

    fn pause(&self) {
        self.0.borrow_mut().catch_up(100);
    }
}

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

static BROKER: LazyLock<(DataFolder, Kafka)> = LazyLock::new(|| {
    let folder = DataFolder::temporary().unwrap();
    let broker = RUNTIME.block_on(Kafka::start(&folder)).unwrap();
    (folder, broker)
});

/// An application of its own, on the broker that the tests share.
pub(super) struct Real {
    /// Names the group and the topic.
    app: String,
    settings: KafkaSettings,
    routes: Routes,
    member: BaseConsumer<Quiet>,
    /// Adding one makes the member rejoin.
    subscriptions: Vec<String>,
}

impl Real {
    pub(super) fn new() -> Result<Self> {
        static APPS: AtomicU32 = AtomicU32::new(0);
        let app = format!("contract-{:03}", APPS.fetch_add(1, Ordering::Relaxed));
        let settings = KafkaSettings::new(BROKER.1.brokers());
        RUNTIME.block_on(ensure_topics(&settings, &[Topic { partitions: 2, ..Topic::new(&app) }]))?;
        let member = settings.consumer(&app).create_with_context(Quiet)?;
        Ok(Self { app, routes: Routes::new(&settings), settings, member, subscriptions: Vec::new() })
    }

    fn prefix_of(&self, instance: &str) -> String {
        format!("{}-{instance}-", self.app)
    }
}

impl Cluster for Real {
    fn topic(&self) -> &str {
        &self.app
    }

    fn log(&self, instance: &str) -> impl Log + use<> {
        Reader::new(&self.routes, &self.app, self.prefix_of(instance))
    }

    // A new broker takes a while to have a coordinator.
    fn connect(&self, instance: &str) -> Result<impl Producer + use<>> {
        let (id, began) = (self.prefix_of(instance) + "0", Instant::now());
        loop {
            match kafka::Transactions::connect(&self.routes, &id, &self.app, "") {
                Err(_) if began.elapsed() < PATIENCE => self.pause(),
                connected => return Ok(connected?),
            }
        }
    }

    fn next_generation(&mut self) -> Result<Arc<Generation>> {
        let topic = format!("{}.{}", self.app, self.subscriptions.len());
        RUNTIME.block_on(ensure_topics(&self.settings, &[Topic { partitions: 1, ..Topic::new(&topic) }]))?;
        self.subscriptions.push(topic);
        self.member.subscribe(&Vec::from_iter(self.subscriptions.iter().map(String::as_str)))?;
        let began = Instant::now();
        while self.member.assignment()?.count() < self.subscriptions.len() {
            ensure!(began.elapsed() < PATIENCE, "the member gets no assignment");
            self.member.poll(Duration::from_millis(20));
        }
        Ok(Arc::new(Generation::of(&self.member).context("it is no member")?))
    }

    fn delete_before(&self, offset: i64) -> Result<()> {
        let admin: AdminClient<Quiet> = self.settings.client().create_with_context(Quiet)?;
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(&self.app, 0, Offset::Offset(offset))?;
        let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
        RUNTIME.block_on(admin.delete_records(&offsets, &options))?;
        Ok(())
    }

    fn pause(&self) {
        std::thread::sleep(Duration::from_millis(10));
    }
}
