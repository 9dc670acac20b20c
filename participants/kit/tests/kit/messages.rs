//! Events in, and starts out.

use crate::participant::{Participant, note};
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use rdkafka::admin::{AdminClient, AdminOptions};
use sagastream_kit::{
    CancellationToken, Encoding, Event, EventHandler, Message, Service, Start, Transaction,
};
use sagastream_proto::Intent;
use sagastream_stack::{DataFolder, Postgres, wait_for};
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

#[tokio::test]
async fn a_cancel_and_an_event_are_sent_in_order_and_only_with_their_transaction() -> Result<()> {
    let participant = Participant::new("canceller").await?;
    let wire = Wire::new(&SERVERS.kafka, "cancels.requests", "cancels.requests").await?;
    participant.run(|service| service);
    let approved = Event {
        app: "cancels",
        saga_id: "one",
        kind: "Approved",
        encoding: Encoding::Protobuf,
        payload: &[8, 7],
    };

    let mut dropped = participant.database.begin().await?;
    dropped.cancel_saga("cancels", "one", "dropped")?;
    dropped.send_event(&Event { kind: "Dropped", ..approved })?;
    drop(dropped);
    let mut tx = participant.database.begin().await?;
    assert!(tx.cancel_saga("no such app", "one", "").is_err());
    assert!(tx.cancel_saga("cancels", "", "").is_err());
    tx.send_event(&approved)?;
    tx.cancel_saga("cancels", "one", "changed my mind")?;
    tx.commit().await?;

    let (event, cancel) = (wire.receive().await?, wire.receive().await?);
    assert_eq!(
        (&*event.kind, event.encoding, &*event.payload),
        ("Approved", Encoding::Protobuf, &[8, 7][..])
    );
    assert_eq!((&*cancel.kind, cancel.reason.as_deref()), ("CancelSaga", Some("changed my mind")));
    assert_eq!([event.saga_id, cancel.saga_id], ["one", "one"]);
    Ok(())
}

#[tokio::test]
async fn for_debezium_rows_are_not_published_and_are_deleted_only_while_its_slot_is_read() -> Result<()> {
    let folder = DataFolder::temporary()?;
    let postgres = Postgres::start_with(&folder, &["wal_level=logical"], &[]).await?;
    let participant = Participant::on("captured", &SERVERS.kafka, postgres.server()).await?;
    let database = &participant.database;
    let insert = "INSERT INTO sagastream.outbox (topic, key, value) VALUES ('captured.replies', 'one', $1)";
    let rows = async || anyhow::Ok(database.query("SELECT FROM sagastream.outbox", &[]).await?.len());
    // A service that is stopped at once still makes one pass over the outbox.
    let pass = async |service: Service| {
        let stop = CancellationToken::new();
        stop.cancel();
        service.run(stop).await
    };
    let create = "SELECT FROM pg_create_logical_replication_slot($1::text::name, 'pgoutput', $2)";
    database.query(create, &[&"idle", &false]).await?;
    // A temporary slot counts as being read for as long as its session lasts.
    database.query(create, &[&"read", &true]).await?;
    database.query(insert, &[&&b"for Debezium"[..]]).await?;

    for slot in ["missing", "idle"] {
        pass(participant.service().relayed_by_debezium(slot)).await?;
        assert_eq!(rows().await?, 1, "{slot}");
    }
    let running = participant.run(|service| service.relayed_by_debezium("read"));
    wait_for("an empty outbox", async || Ok((rows().await? == 0).then_some(()))).await?;
    running.abort();

    let replies = Wire::new(&SERVERS.kafka, "captured.replies", "captured.replies").await?;
    replies.send_bytes("one", Encoding::Json, b"the first").await?;
    assert_eq!(replies.receive_bytes().await?.1, b"the first");
    Ok(())
}
