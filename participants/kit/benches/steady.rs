//! Runs a million commands through a batch handler with purging on, and fails unless the kit's tables and
//! its speed are steady.
//!
//! The horizon is seconds instead of days, so autovacuum is woken every second instead of every minute.

use anyhow::{Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use sagastream_kit::{
    BatchStep, CancellationToken, Database, KafkaSettings, Message, Outcome, Selects, Service, Transaction,
    Types,
};
use sagastream_proto::{Encoding, Envelope, Intent, Timestamp};
use sagastream_stack::{DataFolder, Kafka, PATIENCE, Postgres, wait_for};
use sagastream_transport::{Topic, ensure_topics};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

const COMMANDS: usize = 1_000_000;
const STRETCH: usize = 100_000;
const IN_FLIGHT: usize = 5_000;
const HORIZON: Duration = Duration::from_secs(3);

/// The last three stretches may be this much slower or larger than the third to the fifth. Without purging
/// they would be 2.25 times as large.
const TOLERANCE: f64 = 1.33;

const SCHEMA: &str =
    "CREATE TABLE tally (id int PRIMARY KEY, applied bigint); INSERT INTO tally VALUES (1, 0)";

const TABLES: &str = "
    SELECT (SELECT count(*) FROM sagastream.steps), (SELECT count(*) FROM sagastream.outbox),
           pg_table_size('sagastream.steps'), pg_indexes_size('sagastream.steps'),
           pg_total_relation_size('sagastream.outbox')";

struct Tally;

impl BatchStep for Tally {
    fn types(&self) -> Types {
        Types { commands: &["Count"], applied: "Counted", refused: "No", blocked: "No", undone: "No" }
    }

    async fn decide(&self, _: &mut Selects<'_>, all: &[&Message]) -> sagastream_kit::Result<Vec<Outcome>> {
        Ok(vec![Outcome::applied(); all.len()])
    }

    async fn apply(&self, tx: &mut Transaction, accepted: &[&Message]) -> sagastream_kit::Result<()> {
        tx.queue("UPDATE tally SET applied = applied + $1 WHERE id = 1", [Box::new(accepted.len() as i64)]);
        Ok(())
    }

    async fn undo(&self, _: &mut Transaction, _: &[&Message]) -> sagastream_kit::Result<()> {
        unreachable!("no undo is sent")
    }
}

/// The figures at the end of a stretch of commands.
struct Sample {
    seconds: f64,
    rows: f64,
    megabytes: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = DataFolder::temporary()?;
    let postgres = Postgres::start_with(&folder, &["autovacuum_naptime=1"], &[]);
    let (kafka, postgres) = tokio::try_join!(Kafka::start(&folder), postgres)?;
    let settings = KafkaSettings::new(kafka.brokers());
    let database = Database::open(&postgres.create_database("steady").await?, &[SCHEMA]).await?;
    let partitions = ensure_topics(&settings, &[Topic::new("steady.replies")]).await?[0];

    let service = Service::new("steady", settings.clone(), database.clone());
    let service = service.batch_step(Tally).purge_horizon(HORIZON);
    let (readiness, stop) = (service.readiness(), CancellationToken::new());
    let running = tokio::spawn(service.run(stop.clone()));
    wait_for("the service", async || Ok(readiness.is_ready().then_some(()))).await?;

    let (stretch_ended, mut stretches) = mpsc::unbounded_channel();
    let driver = tokio::task::spawn_blocking(move || drive(&settings, partitions, &stretch_ended));
    println!("commands  per second  step rows  outbox rows  steps MB  their indexes MB  outbox MB");
    let mut samples = Vec::new();
    while let Some(took) = stretches.recv().await {
        samples.push(sample(&database, (samples.len() + 1) * STRETCH, took).await?);
    }
    driver.await??;
    stop.cancel();
    running.await??;

    let applied: i64 = database.query("SELECT applied FROM tally", &[]).await?[0].get(0);
    ensure!(applied == COMMANDS as i64, "{COMMANDS} commands had {applied} effects");
    judge("time", &samples, |sample| sample.seconds)?;
    judge("rows", &samples, |sample| sample.rows)?;
    judge("size", &samples, |sample| sample.megabytes)
}

async fn sample(database: &Database, commands: usize, took: Duration) -> Result<Sample> {
    let row = database.query(TABLES, &[]).await?.remove(0);
    let [steps, outbox] = [0, 1].map(|at| row.get::<_, i64>(at));
    let [heap_mb, indexes_mb, outbox_mb] = [2, 3, 4].map(|at| row.get::<_, i64>(at) as f64 / 1e6);
    let (seconds, megabytes) = (took.as_secs_f64(), heap_mb + indexes_mb + outbox_mb);
    let rate = STRETCH as f64 / seconds;
    println!(
        "{commands:8}  {rate:10.0}  {steps:9}  {outbox:11}  {heap_mb:8.1}  {indexes_mb:16.1}  {outbox_mb:9.1}"
    );
    Ok(Sample { seconds, rows: (steps + outbox) as f64, megabytes })
}

/// The first two stretches fill the tables and warm the broker up.
fn judge(what: &str, samples: &[Sample], figure: fn(&Sample) -> f64) -> Result<()> {
    let sum = |samples: &[Sample]| samples.iter().map(figure).sum::<f64>();
    let growth = sum(&samples[samples.len() - 3..]) / sum(&samples[2..5]);
    println!("{what}: the last three stretches are {growth:.2} times the third to the fifth");
    ensure!(growth <= TOLERANCE, "not steady: the limit is {TOLERANCE}");
    Ok(())
}

/// Plays the processor, and reports how long each stretch took.
fn drive(kafka: &KafkaSettings, partitions: u32, ended: &mpsc::UnboundedSender<Duration>) -> Result<()> {
    let producer: BaseProducer = kafka.producer().create()?;
    let consumer: BaseConsumer = kafka.consumer("driver").create()?;
    let mut replies = TopicPartitionList::new();
    replies.add_partition_range("steady.replies", 0, partitions.cast_signed() - 1);
    replies.set_all_offsets(Offset::Beginning)?;
    consumer.assign(&replies)?;

    let (mut sent, mut began) = (0, Instant::now());
    for answered in 1..=COMMANDS {
        while sent < COMMANDS.min(answered + IN_FLIGHT) {
            let command = command(sent);
            let value = command.encode();
            let record = BaseRecord::to("steady.commands").key(&*command.saga_id).payload(&value);
            producer.send(record).map_err(|(error, _)| error)?;
            sent += 1;
        }
        producer.poll(Duration::ZERO);
        let record = consumer.poll(PATIENCE).ok_or_else(|| anyhow::anyhow!("the answers have stopped"))??;
        let reply = Envelope::decode(Encoding::Json, record.payload().unwrap_or_default())?;
        ensure!(reply.kind == "Counted", "{} was answered {}", reply.saga_id, reply.kind);
        if answered % STRETCH == 0 {
            ended.send(std::mem::replace(&mut began, Instant::now()).elapsed())?;
        }
    }
    Ok(())
}

fn command(number: usize) -> Envelope<'static> {
    Envelope {
        message_id: format!("m-{number}").into(),
        kind: "Count".into(),
        saga_id: format!("order-{number}").into(),
        app: Some("app".into()),
        intent: Some(Intent::Do),
        idempotency_key: Some(format!("order-{number}/count").into()),
        first_sent_at: Some(Timestamp::now()),
        ..Envelope::default()
    }
}
