//! One test's participant, from outside: its topics, its database and its processes.

use crate::instance::{self, SCHEMA};
use crate::servers::{PARTITIONS, Servers, uncommitted, value};
use anyhow::Result;
use futures_util::future::try_join_all;
use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::{FutureProducer, FutureRecord};
use sagastream_kit::Database;
use sagastream_proto::{Encoding, Envelope, Intent, Timestamp, topics};
use sagastream_stack::{DataFolder, DatabaseServer, PATIENCE, Postgres, Process, wait_for};
use sagastream_transport::{DeadLetter, Topic, ensure_topics};
use std::collections::{BTreeMap, BTreeSet};
use tokio_postgres::Client;

/// Receipts, by saga.
pub(crate) type Receipts = BTreeMap<String, Vec<i32>>;

pub(crate) struct Participant {
    name: &'static str,
    pub(crate) servers: &'static Servers,
    url: String,
    /// The test's own session, which also holds the gate.
    pub(crate) sql: Client,
    producer: FutureProducer,
    /// Reads the offsets of the participant's group, and never joins it.
    group: BaseConsumer,
    folder: DataFolder,
}

impl Participant {
    pub(crate) async fn new(name: &'static str) -> Result<Self> {
        instance::serve_if_asked().await;
        Self::on(name, &Servers::shared().await?.postgres).await
    }

    pub(crate) async fn on(name: &'static str, postgres: &Postgres) -> Result<Self> {
        let servers = Servers::shared().await?;
        let topics = [topics::commands, topics::replies, topics::dead_letters]
            .map(|topic| Topic { partitions: PARTITIONS, ..Topic::new(topic(name)) });
        ensure_topics(&servers.kafka, &topics).await?;
        let url = postgres.create_database(name).await?;
        Database::open(&url, &[SCHEMA]).await?;
        Ok(Self {
            name,
            servers,
            sql: connect(&url).await?,
            url,
            producer: servers.kafka.producer().create()?,
            group: servers.kafka.consumer(&format!("{name}.{name}.commands")).create()?,
            folder: DataFolder::temporary()?,
        })
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        connect(&self.url).await
    }

    pub(crate) fn start_instance(&self, label: &str) -> Result<Process> {
        // On a busy machine the kit's timeout could end a transaction that a test has stopped halfway.
        let url = format!("{}?options=-c%20idle_in_transaction_session_timeout%3D0", self.url);
        let command = instance::command(self.name, &self.servers.proxy.address().to_string(), &url)?;
        Process::spawn(&self.folder, label, command)
    }

    /// Sends a `do` of this type for each saga.
    pub(crate) async fn send(&self, kind: &str, sagas: &[impl AsRef<str>]) -> Result<()> {
        let sends = sagas.iter().map(AsRef::as_ref).map(async |saga| {
            let command = Envelope {
                message_id: format!("do-{saga}").into(),
                kind: kind.into(),
                saga_id: saga.into(),
                intent: Some(Intent::Do),
                idempotency_key: Some(format!("{saga}/step").into()),
                first_sent_at: Some(Timestamp::now()),
                ..Envelope::default()
            };
            self.send_bytes(saga, &command.encode()).await
        });
        try_join_all(sends).await.map(drop)
    }

    pub(crate) async fn send_bytes(&self, saga: &str, command: &[u8]) -> Result<()> {
        let topic = topics::commands(self.name);
        let sent = self.producer.send(FutureRecord::to(&topic).key(saga).payload(command), PATIENCE).await;
        Ok(sent.map(drop).map_err(|(error, _)| error)?)
    }

    /// From now on each handler waits after its first write.
    pub(crate) async fn close_gate(&self) -> Result<()> {
        Ok(self.sql.batch_execute("SELECT pg_advisory_lock(1)").await?)
    }

    pub(crate) async fn open_gate(&self) -> Result<()> {
        Ok(self.sql.batch_execute("SELECT pg_advisory_unlock(1)").await?)
    }

    /// Waits until exactly so many sessions are at the gate.
    pub(crate) async fn wait_at_gate(&self, sessions: i64) -> Result<()> {
        self.wait_for_rows(AT_GATE, sessions).await
    }

    /// `rows` is what follows `FROM`.
    pub(crate) async fn count(&self, rows: &str) -> Result<i64> {
        Ok(self.sql.query_one(&format!("SELECT count(*) FROM {rows}"), &[]).await?.get(0))
    }

    pub(crate) async fn wait_for_rows(&self, rows: &str, count: i64) -> Result<()> {
        let what = format!("{count} rows in {rows}");
        wait_for(&what, async || Ok((self.count(rows).await? == count).then_some(()))).await
    }

    /// How many commands an instance that starts now would read.
    pub(crate) fn uncommitted(&self) -> Result<Option<i64>> {
        uncommitted(&self.group, &topics::commands(self.name))
    }

    /// Waits until every command has been dealt with, and all that came of it is in Kafka.
    pub(crate) async fn wait_until_idle(&self) -> Result<()> {
        wait_for("the offsets to be committed", async || Ok((self.uncommitted()? == Some(0)).then_some(())))
            .await?;
        self.wait_for_rows("sagastream.steps WHERE state = 'calling' AND sweep_at IS NOT NULL", 0).await?;
        self.wait_for_rows("sagastream.outbox", 0).await
    }

    /// What is committed in `effects` or `charges`.
    pub(crate) async fn receipts(&self, table: &str) -> Result<Receipts> {
        let sql = format!("SELECT saga, array_agg(receipt) FROM {table} GROUP BY saga");
        Ok(self.sql.query(&sql, &[]).await?.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    /// The receipt in each reply, all of which must be successes. A copy that the relay repeated counts once.
    pub(crate) async fn answers(&self) -> Result<Receipts> {
        let (mut answers, mut seen) = (Receipts::new(), BTreeSet::new());
        for record in self.servers.records(&topics::replies(self.name)).await? {
            let reply = Envelope::decode(Encoding::Json, value(&record))?;
            assert_eq!(reply.kind, "Applied", "{reply:?}");
            if seen.insert(reply.message_id.into_owned()) {
                answers
                    .entry(reply.saga_id.into())
                    .or_default()
                    .push(serde_json::from_slice(&reply.payload)?);
            }
        }
        Ok(answers)
    }

    pub(crate) async fn dead_letters(&self) -> Result<Vec<DeadLetter>> {
        let records = self.servers.records(&topics::dead_letters(self.name)).await?;
        records.iter().map(|record| Ok(serde_json::from_slice(value(record))?)).collect()
    }
}

/// The sessions that wait at the gate.
pub(crate) const AT_GATE: &str = "pg_locks JOIN pg_database ON oid = database
    WHERE datname = current_database() AND locktype = 'advisory' AND objid = 1 AND NOT granted";

async fn connect(url: &str) -> Result<Client> {
    url.parse::<DatabaseServer>()?.connect().await
}
