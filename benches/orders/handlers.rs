//! One insert for each command, by a handler that takes one command and by one that takes a batch.

use crate::commands::Driver;
use anyhow::ensure;
use sagastream_kit::{
    BatchStep, CancellationToken, Database, KafkaSettings, Message, Outcome, Result, Selects, Service, Step,
    Transaction, Types,
};
use sagastream_stack::{Kafka, Postgres, wait_for};
use serde::Deserialize;

const SCHEMA: &str = "CREATE TABLE notes (saga_id text NOT NULL, subject text NOT NULL)";

const TYPES: Types =
    Types { commands: &["Note"], applied: "Noted", refused: "No", blocked: "No", undone: "No" };

#[derive(Deserialize)]
struct Note {
    subject: String,
}

struct One;

impl Step for One {
    fn types(&self) -> Types {
        TYPES
    }

    async fn apply(&self, tx: &mut Transaction, command: &Message) -> Result<Outcome> {
        let Note { subject } = command.json()?;
        tx.execute("INSERT INTO notes VALUES ($1, $2)", &[&command.saga_id(), &subject]).await?;
        Ok(Outcome::applied())
    }

    async fn undo(&self, _: &mut Transaction, _: &Message) -> Result<()> {
        unreachable!("no undo is sent")
    }
}

struct Many;

impl BatchStep for Many {
    fn types(&self) -> Types {
        TYPES
    }

    async fn decide(&self, _: &mut Selects<'_>, commands: &[&Message]) -> Result<Vec<Outcome>> {
        Ok(vec![Outcome::applied(); commands.len()])
    }

    async fn apply(&self, tx: &mut Transaction, accepted: &[&Message]) -> Result<()> {
        let notes = accepted.iter().map(|command| Ok((command.saga_id(), command.json::<Note>()?.subject)));
        let (ids, subjects): (Vec<_>, Vec<_>) = notes.collect::<Result<_>>()?;
        tx.execute("INSERT INTO notes SELECT * FROM unnest($1::text[], $2::text[])", &[&ids, &subjects])
            .await?;
        Ok(())
    }

    async fn undo(&self, _: &mut Transaction, _: &[&Message]) -> Result<()> {
        unreachable!("no undo is sent")
    }
}

pub(crate) async fn time(kafka: &Kafka, postgres: &Postgres, seconds: u32) -> anyhow::Result<()> {
    let one: fn(Service) -> Service = |service| service.step(One);
    for (name, with_handler) in [("Step", one), ("BatchStep", |service| service.batch_step(Many))] {
        let (participant, kafka) = (name.to_lowercase(), KafkaSettings::new(kafka.brokers()));
        let driver = Driver::new(&kafka, &participant, ["Note", TYPES.applied]).await?;
        let database = Database::open(&postgres.create_database(&participant).await?, &[SCHEMA]).await?;
        let service = with_handler(Service::new(&participant, kafka, database.clone()));
        let (readiness, stop) = (service.readiness(), CancellationToken::new());
        let running = tokio::spawn(service.run(stop.clone()));
        wait_for("the service", async || Ok(readiness.is_ready().then_some(()))).await?;

        let sent = driver.time(name, seconds).await? as i64;
        stop.cancel();
        running.await??;
        let counts = database.query("SELECT count(*), count(DISTINCT saga_id) FROM notes", &[]).await?;
        let (rows, sagas): (i64, i64) = (counts[0].get(0), counts[0].get(1));
        ensure!((rows, sagas) == (sent, sent), "{sent} commands left {rows} rows, of {sagas} sagas");
    }
    Ok(())
}
