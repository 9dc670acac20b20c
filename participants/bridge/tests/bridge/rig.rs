//! A running bridge with its API, and the processor's side of the wire.

use crate::api::{self, Books, Fault, Seen};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{Message, Offset, TopicPartitionList};
use sagastream_bridge::Bridge;
use sagastream_kit::CancellationToken;
use sagastream_proto::{Intent, Timestamp};
use sagastream_stack::{DataFolder, DatabaseServer, Kafka, PATIENCE, Postgres, wait_for};
use sagastream_transport::{KafkaSettings, Topic, ensure_topics};
use serde_json::{Value, json};
use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};
use tokio::task::JoinHandle;

pub(crate) const SAGA: &str = include_str!("../../../../examples/bridge/saga.toml");
pub(crate) const EXAMPLE: &str = include_str!("../../../../examples/bridge/bridge.toml");
pub(crate) const TOKEN: &str = "s3cret/t0ken+value";

pub(crate) struct Servers {
    kafka: KafkaSettings,
    postgres: DatabaseServer,
    /// Everything that any bridge has logged, at any level.
    pub(crate) log: tempfile::NamedTempFile,
}

/// They run on a thread of their own, since each test's runtime ends with the test.
pub(crate) static SERVERS: LazyLock<Servers> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let folder = DataFolder::temporary().unwrap();
            let log = tempfile::NamedTempFile::new_in(folder.logs().unwrap()).unwrap();
            let logs = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
            logs.with_writer(Arc::new(log.reopen().unwrap())).init();
            let (kafka, postgres) =
                tokio::try_join!(Kafka::start(&folder), Postgres::start(&folder)).unwrap();
            let servers = Servers {
                kafka: KafkaSettings::new(kafka.brokers()),
                postgres: postgres.server().clone(),
                log,
            };
            sender.send(servers).unwrap();
            std::future::pending::<()>().await;
        });
    });
    receiver.recv().expect("the servers start")
});

pub(crate) fn read(folder: &Path, saga: &str, file: &str, url: &str) -> Result<Bridge> {
    std::fs::write(folder.join("saga.toml"), saga)?;
    std::fs::write(folder.join("bridge.toml"), file)?;
    Bridge::read(&folder.join("bridge.toml"), &|name| match name {
        "TICKETS_URL" => Some(url.into()),
        "TICKETS_TOKEN" => Some(format!("{TOKEN}\n")),
        "TICKETS_AUTHORIZATION" => Some(format!("Bearer {TOKEN}")),
        "TICKETS_HOOK" => Some(format!("{url}/hooks/{}", TOKEN.replace('/', "%2F"))),
        _ => None,
    })
}

pub(crate) struct Rig {
    name: String,
    pub(crate) api: Arc<Mutex<Books>>,
    pub(crate) url: String,
    pub(crate) stop: CancellationToken,
    pub(crate) running: JoinHandle<Result<()>>,
    producer: FutureProducer,
    consumer: StreamConsumer,
    /// Replies and dead letters.
    pub(crate) heard: Vec<Value>,
    /// The header of the commands that are sent.
    pub(crate) traceparent: Option<&'static str>,
}

impl Rig {
    /// `file` is a bridge's file for the example's saga.
    pub(crate) async fn start(name: &str, file: &str, faults: &[Fault]) -> Result<Self> {
        let api =
            Arc::new(Mutex::new(Books { faults: faults.iter().copied().collect(), ..Books::default() }));
        let (folder, saga) = (tempfile::tempdir()?, SAGA.replace("\"tickets\"", &format!("{name:?}")));
        let file = format!("timeout = \"3s\"\n{file}");
        let bridge = read(folder.path(), &saga, &file, &api::serve(Arc::clone(&api)).await?)?;

        let Servers { kafka, postgres, .. } = &*SERVERS;
        let topics = ["commands", "replies", "dlt"].map(|suffix| format!("{name}.{suffix}"));
        let counts = ensure_topics(kafka, &topics.each_ref().map(Topic::new)).await?;
        let mut partitions = TopicPartitionList::new();
        for (topic, count) in topics.iter().zip(counts).skip(1) {
            partitions.add_partition_range(topic, 0, count.cast_signed() - 1);
        }
        partitions.set_all_offsets(Offset::Beginning)?;
        let consumer: StreamConsumer = kafka.consumer("test").create()?;
        consumer.assign(&partitions)?;

        let (database, stop) = (postgres.create_database(name).await?, CancellationToken::new());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (url, stopping) = (format!("http://{}", listener.local_addr()?), stop.clone());
        let running =
            tokio::spawn(async move { bridge.run(kafka.clone(), &database, listener, stopping).await });
        let producer = kafka.producer().create()?;
        Ok(Self {
            name: name.into(),
            api,
            url,
            stop,
            running,
            producer,
            consumer,
            heard: Vec::new(),
            traceparent: None,
        })
    }

    /// Sends a command for `saga`, with `fields` added to its envelope. Returns its id.
    pub(crate) async fn send(&self, saga: &str, intent: Intent, fields: Value) -> Result<String> {
        let kind = match intent {
            Intent::Do | Intent::Settle => "OpenTicket",
            Intent::Ask => "FindTicket",
            Intent::Block => "BarTicket",
            Intent::Undo => "CancelTicket",
        };
        let id = uuid::Uuid::new_v4().to_string();
        let mut command = json!({
            "messageId": id, "type": kind, "sagaId": saga, "app": "repairs", "intent": intent,
            "idempotencyKey": format!("{saga}/ticket"), "firstSentAt": Timestamp::now(),
            "payload": { "subject": "Fire" },
        });
        command.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let (topic, value) = (format!("{}.commands", self.name), command.to_string());
        let mut record = FutureRecord::to(&topic).key(saga).payload(&value);
        let header = |value| OwnedHeaders::new().insert(Header { key: "traceparent", value: Some(value) });
        record.headers = self.traceparent.map(header);
        self.producer.send(record, PATIENCE).await.map_err(|(error, _)| error)?;
        Ok(id)
    }

    async fn hear(&mut self, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        loop {
            if let Some(found) = self.heard.iter().find(|it| wanted(it)) {
                return Ok(found.clone());
            }
            let next = tokio::time::timeout(PATIENCE, self.consumer.recv()).await;
            if let Ok(record) = next.with_context(|| format!("heard only {}", json!(self.heard)))? {
                self.heard.push(serde_json::from_slice(record.payload().unwrap_or_default())?);
            }
        }
    }

    pub(crate) async fn reply_to(&mut self, id: &str) -> Result<Value> {
        self.hear(|reply| reply["causationId"] == id).await
    }

    pub(crate) async fn exchange(&mut self, saga: &str, intent: Intent, fields: Value) -> Result<Value> {
        let id = self.send(saga, intent, fields).await?;
        self.reply_to(&id).await
    }

    /// The type of the reply to a plain command.
    pub(crate) async fn answer(&mut self, saga: &str, intent: Intent) -> Result<Value> {
        Ok(self.exchange(saga, intent, json!({})).await?["type"].take())
    }

    /// Sends a `do`, and returns the first error in its dead letter.
    pub(crate) async fn dead_letter(&mut self, saga: &str, fields: Value) -> Result<String> {
        self.send(saga, Intent::Do, fields).await?;
        let letter = self.hear(|it| it["sagaId"] == saga && it["attempts"].is_array()).await?;
        Ok(letter["attempts"][0]["error"].to_string())
    }

    pub(crate) fn seen(&self, start: &str) -> Vec<Seen> {
        self.api.lock().seen.iter().filter(|seen| seen.line.starts_with(start)).cloned().collect()
    }

    pub(crate) async fn wait_for_posts(&self, count: usize) -> Result<()> {
        wait_for("the API to be called", async || Ok((self.seen("POST").len() >= count).then_some(()))).await
    }

    pub(crate) fn tickets(&self) -> Vec<&'static str> {
        self.api.lock().tickets.iter().map(|&(_, status)| status).collect()
    }
}
