//! One of two relays is killed in mid-pass, while the outbox's first row is still not committed.
//!
//! A row may reach Kafka twice. Its key's order holds if each row's first copy comes in order, since
//! consumers drop the others.

use crate::participant::{AT_GATE, Participant};
use crate::servers::{PRODUCE, value};
use anyhow::Result;
use rdkafka::Message;
use sagastream_proto::topics;
use sagastream_stack::{Hold, Process, wait_for};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use tokio_postgres::Client;

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

/// Makes the commit of a pass wait while the gate is closed.
const GATE: &str = "
    CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER gate AFTER DELETE ON sagastream.outbox
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gate()";

/// Row 1 of the key `late` has the lowest id, and commits after the kill. Each of [`KEYS`] gets rows 1 to
/// 10 for the pass that is cut short, 11 to 20 during it, and 21 to 30 at the end.
struct Outbox {
    participant: Participant,
    topic: String,
    late: Client,
}

impl Outbox {
    async fn new(name: &'static str) -> Result<Self> {
        let participant = Participant::new(name).await?;
        participant.sql.batch_execute(GATE).await?;
        let outbox = Self { topic: topics::replies(name), late: participant.connect().await?, participant };
        outbox.late.batch_execute("BEGIN").await?;
        outbox.write(&outbox.late, &["late"], 1..=1).await?;
        outbox.write(&outbox.participant.sql, &KEYS, 1..=10).await?;
        Ok(outbox)
    }

    async fn write(&self, session: &Client, keys: &[&str], numbers: RangeInclusive<i32>) -> Result<()> {
        let sql = "INSERT INTO sagastream.outbox (topic, key, value)
                   SELECT $1, key, number::text::bytea AS value
                   FROM generate_series($3::int, $4) number, unnest($2::text[]) key ORDER BY number";
        session.execute(sql, &[&self.topic, &keys, numbers.start(), numbers.end()]).await?;
        Ok(())
    }

    /// Starts a relay, and returns once the proxy holds up its pass.
    async fn start_first(&self, hold: &mut Hold) -> Result<Process> {
        let relay = self.participant.start_instance("first")?;
        hold.caught().await?;
        Ok(relay)
    }

    /// Starts another relay, with newer rows that it could send ahead, and returns once it waits its turn.
    async fn start_second(&self) -> Result<Process> {
        self.write(&self.participant.sql, &KEYS, 11..=20).await?;
        let relay = self.participant.start_instance("second")?;
        let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        self.participant.wait_for_rows(waiting, 1).await?;
        assert_eq!(self.participant.count("sagastream.outbox").await?, 80);
        Ok(relay)
    }

    async fn records_in_kafka(&self) -> Result<usize> {
        Ok(self.participant.servers.records(&self.topic).await?.len())
    }

    async fn wait_until_empty(&self) -> Result<()> {
        self.participant.wait_for_rows("sagastream.outbox", 0).await
    }

    /// Commits the late row once all that were behind it are gone, and checks that every row is in
    /// Kafka in its key's order. Returns how many records are repeats.
    async fn finish(&self) -> Result<usize> {
        self.wait_until_empty().await?;
        self.late.batch_execute("COMMIT").await?;
        self.write(&self.participant.sql, &["late"], 2..=30).await?;
        self.write(&self.participant.sql, &KEYS, 21..=30).await?;
        self.wait_until_empty().await?;

        let records = self.participant.servers.records(&self.topic).await?;
        let (mut first_copies, mut repeats) = (BTreeMap::<&str, Vec<i32>>::new(), 0);
        for record in &records {
            let numbers = first_copies.entry(str::from_utf8(record.key().unwrap_or_default())?).or_default();
            match serde_json::from_slice(value(record))? {
                number if numbers.contains(&number) => repeats += 1,
                number => numbers.push(number),
            }
        }
        let expected = KEYS.into_iter().chain(["late"]).map(|key| (key, (1..=30).collect()));
        assert_eq!(first_copies, expected.collect());
        Ok(repeats)
    }
}

#[tokio::test]
async fn rows_keep_their_order_when_a_killed_relays_request_reaches_the_broker_late() -> Result<()> {
    let outbox = Outbox::new("unsent").await?;
    let mut request = outbox.participant.servers.proxy.hold_request(PRODUCE, &outbox.topic);
    let mut first = outbox.start_first(&mut request).await?;
    let _second = outbox.start_second().await?;
    assert_eq!(outbox.records_in_kafka().await?, 0);

    first.kill();
    outbox.wait_until_empty().await?;
    assert_eq!(outbox.records_in_kafka().await?, 80);
    request.release();
    wait_for("the dead relay's records", async || Ok((outbox.records_in_kafka().await? > 80).then_some(())))
        .await?;
    outbox.finish().await.map(drop)
}

#[tokio::test]
async fn rows_keep_their_order_when_a_relay_is_killed_before_the_acknowledgement() -> Result<()> {
    let outbox = Outbox::new("unheard").await?;
    let mut acknowledgement = outbox.participant.servers.proxy.hold_response(PRODUCE, &outbox.topic);
    let mut first = outbox.start_first(&mut acknowledgement).await?;
    let _second = outbox.start_second().await?;
    assert!((1..=40).contains(&outbox.records_in_kafka().await?));

    first.kill();
    drop(acknowledgement);
    assert!((1..=40).contains(&outbox.finish().await?), "what was written unheard is sent again");
    Ok(())
}

#[tokio::test]
async fn rows_keep_their_order_when_a_relay_is_killed_after_the_acknowledgement() -> Result<()> {
    let outbox = Outbox::new("heard").await?;
    let participant = &outbox.participant;
    participant.close_gate().await?;

    let mut acknowledgement = participant.servers.proxy.hold_response(PRODUCE, &outbox.topic);
    let mut first = outbox.start_first(&mut acknowledgement).await?;
    let _second = outbox.start_second().await?;
    assert_eq!(participant.count(AT_GATE).await?, 0);
    acknowledgement.release();
    participant.wait_at_gate(1).await?;
    assert_eq!(outbox.records_in_kafka().await?, 40);

    // Ending its session too makes it as if the relay had died just before it sent the commit.
    let session: i32 = participant.sql.query_one(&format!("SELECT pid FROM {AT_GATE}"), &[]).await?.get(0);
    first.kill();
    participant.sql.execute("SELECT pg_terminate_backend($1, 60000)", &[&session]).await?;
    participant.open_gate().await?;
    assert_eq!(outbox.finish().await?, 40, "the whole pass is sent again");
    Ok(())
}
