//! Commands for a step in the service's own database.

use crate::participant::{Act, Participant};
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use sagastream_kit::{Encoding, KafkaSettings};
use sagastream_proto::Envelope;
use sagastream_proto::Intent::{Ask, Block, Do, Settle, Undo};
use sagastream_stack::{DataFolder, Kafka, Postgres, wait_for};
use sagastream_transport::DeadLetter;
use std::collections::BTreeMap;

#[tokio::test]
async fn a_sagas_commands_in_one_batch_are_answered_in_order_and_have_at_most_one_effect() -> Result<()> {
    let participant = Participant::new("table").await?;
    let barred = [(Do, "Refused"), (Ask, "Refused"), (Block, "Blocked"), (Undo, "Undone")];
    let applied = [(Ask, "NotFound"), (Do, "Applied"), (Do, "Applied"), (Ask, "Applied"), (Block, "Applied")];
    let stories = [
        ("applied", r#""ok""#, [&applied[..], &[(Undo, "Undone")], &barred].concat()),
        ("refused", r#""refuse""#, [barred, barred].concat()),
        ("blocked", r#""ok""#, [&[(Block, "Blocked")], &barred[..]].concat()),
        ("overtaken", r#""ok""#, [&[(Undo, "Undone")], &barred[..]].concat()),
    ];
    // All are waiting before the service starts, so that they come in one batch.
    let mut expected = BTreeMap::new();
    for (saga, payload, story) in stories {
        for (intent, answer) in story {
            let command = command("Act", intent, saga, payload);
            participant.wire.send(&command).await?;
            expected.insert(command.message_id, answer);
        }
    }
    participant.run(|service| service.step(Act));

    let mut answered = BTreeMap::new();
    while answered.len() < expected.len() {
        let reply = participant.wire.receive().await?;
        assert_eq!(&*reply.payload == br#"{"receipt":7}"#, reply.kind == "Applied");
        if (&*reply.saga_id, &*reply.kind) == ("refused", "Refused") {
            assert_eq!(reply.reason.as_deref(), Some("no"));
        }
        assert_eq!(expected[reply.causation_id.as_ref().unwrap()], reply.kind, "{reply:?}");
        answered.insert(reply.causation_id, ());
    }
    assert_eq!(participant.effects().await?, ["do applied", "undo applied"]);

    let other_app = Envelope { app: Some("other".into()), ..command("Act", Do, "applied", r#""ok""#) };
    assert_eq!(participant.wire.exchange(&other_app).await?.kind, "Applied");
    Ok(())
}

#[tokio::test]
async fn a_bad_command_is_a_dead_letter_leaves_no_write_and_stops_nothing() -> Result<()> {
    let participant = Participant::new("poison").await?;
    let dead = Wire::new(&SERVERS.kafka, "poison.commands", "poison.dlt").await?;
    let act = |saga: &str| command("Act", Do, saga, format!("{saga:?}"));
    let bad = [
        (act("fail"), "it broke"),
        (act("panic"), "it blew up"),
        (act("swallow"), "an earlier statement"),
        (command("Act", Do, "payload", "5"), "invalid payload"),
        (command("Dance", Do, "type", "5"), "no step that takes Dance"),
        (Envelope { intent: None, ..act("intent") }, "needs an `intent`"),
        (command("Act", Settle, "settle", "5"), "needs `applied`"),
        (Envelope { idempotency_key: Some("\0".into()), ..act("key") }, "invalid byte sequence"),
    ];
    let good: Vec<_> = (0..=bad.len()).map(|n| act(&format!("good-{n}"))).collect();
    // One key, so that each bad command is in the way of a good one.
    dead.send_bytes("one", Encoding::Json, b"not json").await?;
    let mixed = good.iter().zip(&bad).flat_map(|(good, (bad, _))| [good, bad]).chain(good.last());
    for command in mixed {
        dead.send_bytes("one", Encoding::Json, &command.encode()).await?;
    }
    participant.run(|service| service.step(Act));

    let mut letters = BTreeMap::new();
    while letters.len() <= bad.len() {
        let letter: DeadLetter = serde_json::from_slice(&dead.receive_bytes().await?.1)?;
        letters.insert(letter.saga_id.clone().unwrap_or_default(), letter);
    }
    for (command, cause) in &bad {
        let letter = &letters[&*command.saga_id];
        assert!(letter.attempts[0].error.contains(cause), "{letter:?}");
    }
    assert_eq!((letters["fail"].attempts.len(), letters["fail"].step.as_deref()), (4, Some("step")));
    for saga in ["fail", "panic"] {
        let backtrace = letters[saga].attempts[3].backtrace.as_deref().unwrap_or_default();
        assert!(backtrace.contains("participant::Act as sagastream_kit::step::Step>::apply"), "{backtrace}");
    }
    assert_eq!(letters[""].original, "bm90IGpzb24=");
    let expected: Vec<_> = good.iter().map(|command| format!("do {}", command.saga_id)).collect();
    wait_for("the good commands", async || Ok((participant.effects().await? == expected).then_some(()))).await
}

#[tokio::test]
async fn a_command_at_two_instances_at_once_has_one_effect() -> Result<()> {
    let participant = Participant::new("twice").await?;
    let closed = participant.close_gate().await?;
    let copy = command("Act", Do, "saga", r#""wait""#);

    // Two names are two consumer groups, so each instance is sure to get its copy.
    let other = Wire::new(&SERVERS.kafka, "again.commands", "again.replies").await?;
    let service = sagastream_kit::Service::new("again", SERVERS.kafka.clone(), participant.database.clone());
    tokio::spawn(service.step(Act).run(sagastream_kit::CancellationToken::new()));
    participant.run(|service| service.step(Act));
    tokio::try_join!(participant.wire.send(&copy), other.send(&copy))?;
    participant.wait_at_gate(2).await?;
    closed.commit().await?;

    assert_eq!(participant.wire.reply_to(&copy).await?.kind, "Applied");
    assert_eq!(other.reply_to(&copy).await?.kind, "Applied");
    assert_eq!(participant.effects().await?, ["do saga"]);
    Ok(())
}

#[tokio::test]
async fn an_outage_of_postgres_or_kafka_is_waited_out() -> Result<()> {
    let folder = DataFolder::temporary()?;
    let (mut kafka, mut postgres) = tokio::try_join!(Kafka::start(&folder), Postgres::start(&folder))?;
    let settings = KafkaSettings::new(kafka.brokers());
    let participant = Participant::on("outage", &settings, postgres.server()).await?;
    participant.run(|service| service.step(Act));
    let [before, during, after] =
        ["before", "during", "after"].map(|saga| command("Act", Do, saga, r#""ok""#));
    participant.wire.exchange(&before).await?;

    postgres.stop().await?;
    participant.wire.send(&during).await?;
    // The broker's restart outlasts all the attempts that a failing message gets.
    kafka.stop().await?;
    kafka.restart().await?;
    postgres.restart().await?;

    assert_eq!(participant.wire.reply_to(&during).await?.kind, "Applied");
    assert_eq!(participant.wire.exchange(&after).await?.kind, "Applied");
    assert_eq!(participant.effects().await?, ["do before", "do during", "do after"]);
    Ok(())
}
