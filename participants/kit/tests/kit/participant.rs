//! A participant that writes down what its handlers did.

use crate::servers::{SERVERS, Wire};
use anyhow::Result;
use sagastream_kit::{
    CancellationToken, Database, Error, KafkaSettings, Message, Outcome, Service, Step, Transaction, Types,
};
use sagastream_stack::{DatabaseServer, wait_for};

pub(crate) const TYPES: Types = Types {
    commands: &["Act"],
    applied: "Applied",
    refused: "Refused",
    blocked: "Blocked",
    undone: "Undone",
};

const SCHEMA: &str = "CREATE TABLE effects (id serial, what text)";

pub(crate) async fn note(tx: &mut Transaction, what: String) -> sagastream_kit::Result<()> {
    tx.execute("INSERT INTO effects (what) VALUES ($1)", &[&what]).await.map(drop)
}

/// Writes first, and then does what its payload says.
pub(crate) struct Act;

impl Step for Act {
    fn types(&self) -> Types {
        TYPES
    }

    async fn apply(&self, tx: &mut Transaction, command: &Message) -> sagastream_kit::Result<Outcome> {
        note(tx, format!("do {}", command.saga_id())).await?;
        match command.json::<String>()?.as_str() {
            "refuse" => return Ok(Outcome::Refused("no".into())),
            "fail" => return Err(Error::failed("it broke")),
            "panic" => panic!("it blew up"),
            "swallow" => drop(tx.execute("SELECT 1 / (random() * 0)::int", &[]).await),
            "wait" => drop(tx.execute("SELECT pg_advisory_xact_lock(1)", &[]).await?),
            _ => {}
        }
        Ok(Outcome::Applied(br#"{"receipt":7}"#.into()))
    }

    async fn undo(&self, tx: &mut Transaction, command: &Message) -> sagastream_kit::Result<()> {
        note(tx, format!("undo {}", command.saga_id())).await
    }
}

pub(crate) struct Participant {
    name: &'static str,
    kafka: KafkaSettings,
    pub(crate) database: Database,
    /// Sends it commands, and reads its replies.
    pub(crate) wire: Wire,
}

impl Participant {
    pub(crate) async fn new(name: &'static str) -> Result<Self> {
        Self::on(name, &SERVERS.kafka, &SERVERS.postgres).await
    }

    pub(crate) async fn on(
        name: &'static str,
        kafka: &KafkaSettings,
        postgres: &DatabaseServer,
    ) -> Result<Self> {
        let url = postgres.create_database(name).await?;
        // Instances may migrate together.
        let (database, _) =
            tokio::try_join!(Database::open(&url, &[SCHEMA]), Database::open(&url, &[SCHEMA]))?;
        let wire = Wire::new(kafka, &format!("{name}.commands"), &format!("{name}.replies")).await?;
        Ok(Self { name, kafka: kafka.clone(), database, wire })
    }

    pub(crate) fn service(&self) -> Service {
        Service::new(self.name, self.kafka.clone(), self.database.clone())
    }

    /// Runs an instance until the test ends, or the task is aborted.
    pub(crate) fn run(&self, build: impl FnOnce(Service) -> Service) -> tokio::task::JoinHandle<()> {
        let service = build(self.service());
        tokio::spawn(async { service.run(CancellationToken::new()).await.unwrap() })
    }

    /// Holds up each command whose payload is `wait`, until the transaction ends.
    pub(crate) async fn close_gate(&self) -> Result<Transaction> {
        let mut closed = self.database.begin().await?;
        closed.queue("SET LOCAL idle_in_transaction_session_timeout = 0", []);
        closed.execute("SELECT pg_advisory_xact_lock(1)", &[]).await?;
        Ok(closed)
    }

    pub(crate) async fn wait_at_gate(&self, handlers: usize) -> Result<()> {
        let sql = "SELECT FROM pg_locks JOIN pg_database ON oid = database
                   WHERE datname = current_database() AND locktype = 'advisory' AND objid = 1 AND NOT granted";
        let waiting = async || Ok((self.database.query(sql, &[]).await?.len() == handlers).then_some(()));
        wait_for("the handlers to reach the gate", waiting).await
    }

    /// Of the saga's row, or `none`.
    pub(crate) async fn state(&self, saga: &str) -> Result<String> {
        let rows =
            self.database.query("SELECT state FROM sagastream.steps WHERE saga_id = $1", &[&saga]).await?;
        Ok(rows.first().map_or("none", |row| row.get(0)).to_owned())
    }

    pub(crate) async fn effects(&self) -> Result<Vec<String>> {
        let rows = self.database.query("SELECT what FROM effects ORDER BY id", &[]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }
}
