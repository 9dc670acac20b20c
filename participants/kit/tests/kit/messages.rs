//! Events in, and starts out.

use crate::participant::{Participant, note};
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use rdkafka::admin::{AdminClient, AdminOptions};
use sagastream_kit::{Encoding, EventHandler, Message, Start, Transaction};
use sagastream_proto::Intent;
use sagastream_stack::wait_for;
use sagastream_transport::Quiet;

pub(crate) struct Listen;

impl EventHandler for Listen {
    const TYPES: &[&str] = &["First", "Second", "Last"];

    async fn handle(&self, tx: &mut Transaction, events: &[&Message]) -> sagastream_kit::Result<()> {
        for event in events {
            note(tx, event.kind().to_owned()).await?;
        }
        Ok(())
    }
}

#[tokio::test]
async fn an_event_has_one_effect_however_often_it_comes() -> Result<()> {
    let participant = Participant::new("listener").await?;
    let wire = Wire::new(&SERVERS.kafka, "news", "news").await?;
    let [first, second, other, last] =
        ["First", "Second", "Other", "Last"].map(|kind| command(kind, Intent::Do, "saga", "{}"));
    let heard = async |kind: &str| {
        let probe =
            async || Ok(Some(participant.effects().await?).filter(|all| all.iter().any(|one| one == kind)));
        wait_for(kind, probe).await
    };
    for event in [&first, &first, &other, &second] {
        wire.send(event).await?;
    }
    participant.run(|service| service.events("news", Listen));
    heard("Second").await?;
    wire.send(&first).await?;
    wire.send(&last).await?;
    assert_eq!(heard("Last").await?, ["First", "Second", "Last"]);
    Ok(())
}

#[tokio::test]
async fn a_saga_starts_only_with_its_transaction_and_a_late_commit_is_not_lost() -> Result<()> {
    let participant = Participant::new("starter").await?;
    let wire = Wire::new(&SERVERS.kafka, "starts.requests", "starts.requests").await?;
    participant.run(|service| service);
    let start =
        |saga, part| Start { app: "starts", saga, saga_id: "one", encoding: Encoding::Json, parts: part };
    let database = &participant.database;

    let mut late = database.begin().await?;
    late.queue("SET LOCAL idle_in_transaction_session_timeout = 0", []);
    let sql = "INSERT INTO sagastream.outbox (topic, key, value) VALUES ('starts.requests', 'one', 'late')";
    late.execute(sql, &[]).await?;

    let mut dropped = database.begin().await?;
    dropped.start_saga(&start("dropped", &[]))?;
    drop(dropped);
    let mut unsendable = database.begin().await?;
    unsendable.start_saga(&start("unsendable", &[]))?;
    unsendable.queue("INSERT INTO effects (what) VALUES ($1)", [Box::new(5_i32)]);
    assert!(unsendable.commit().await.is_err());

    let mut tx = database.begin().await?;
    let huge = vec![b'1'; 1_000_000];
    assert!(tx.start_saga(&Start { parts: &[("huge", &huge)], ..start("huge", &[]) }).is_err());
    tx.start_saga(&start("kept", &[("part", b"7")]))?;
    tx.commit().await?;
    let first = wire.receive().await?;
    assert_eq!((&*first.kind, first.saga.as_deref()), ("StartSaga", Some("kept")));
    assert_eq!(&*first.payload, br#"{"part":7}"#);

    late.commit().await?;
    while wire.receive_bytes().await?.1 != b"late" {}
    let left = "SELECT 1 FROM sagastream.outbox";
    wait_for("an empty outbox", async || Ok(database.query(left, &[]).await?.is_empty().then_some(()))).await
}

#[tokio::test]
async fn a_topic_that_is_deleted_is_made_again_and_does_not_stop_the_outbox() -> Result<()> {
    let participant = Participant::new("deleted").await?;
    participant.run(|service| service);
    let database = &participant.database;
    let relay_one = async || {
        database
            .query("INSERT INTO sagastream.outbox (topic, key, value) VALUES ('gone', 'one', '')", &[])
            .await?;
        let left = "SELECT FROM sagastream.outbox";
        wait_for("an empty outbox", async || Ok(database.query(left, &[]).await?.is_empty().then_some(())))
            .await
    };
    relay_one().await?;
    let admin: AdminClient<Quiet> = SERVERS.kafka.client().create_with_context(Quiet)?;
    assert!(admin.delete_topics(&["gone"], &AdminOptions::new()).await?[0].is_ok());
    relay_one().await
}
