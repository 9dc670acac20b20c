//! Rows behind the horizon.

use crate::expiry::{expire, failure_of};
use crate::messages::Listen;
use crate::participant::{Act, Participant};
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use sagastream_kit::Service;
use sagastream_proto::Intent::{Ask, Block, Do, Undo};
use sagastream_proto::{Envelope, Timestamp};
use sagastream_stack::wait_for;
use std::time::Duration;

async fn wait_until_empty(participant: &Participant, sql: &'static str) -> Result<()> {
    wait_for(sql, async || Ok(participant.database.query(sql, &[]).await?.is_empty().then_some(()))).await
}

#[tokio::test]
async fn by_default_instances_purge_only_finished_steps_and_events_that_are_30_days_old() -> Result<()> {
    let participant = Participant::new("purge").await?;
    let steps = "
        INSERT INTO sagastream.steps (key, app, saga_id, state, first_sent_at_ms, protobuf, written_at,
                                      sweep_at)
        SELECT concat(state, sent, written, n), 'app', concat_ws(' ', state, sent, written), state,
               extract(epoch FROM now() - sent * interval '1 day') * 1000, false,
               now() - written * interval '1 day',
               CASE WHEN (state, written) = ('watched', 31) THEN now() + interval '1 h' END
        FROM generate_series(1, 1200) n, (VALUES
            ('applied', 31, 31), ('refused', 31, 31), ('blocked', 31, 31), ('undone', 31, 31),
            ('calling', 31, 31), ('reversing', 31, 31), ('watched', 31, 31), ('watched', 62, 32),
            ('applied', 29, 29), ('applied', 31, 1), ('applied', 1, 31)) kinds (state, sent, written)";
    let events = "
        INSERT INTO sagastream.seen_events
        SELECT concat(days, '-', n), days::text, now() - days * interval '1 day'
        FROM generate_series(1, 2500) n, unnest(ARRAY[29, 31]) days";
    for sql in [steps, events] {
        participant.database.query(sql, &[]).await?;
    }
    for _ in 0..2 {
        participant.run(|service| service);
    }
    let left = "SELECT concat(saga_id, ': ', count(*)) FROM sagastream.steps GROUP BY saga_id UNION ALL
                SELECT concat('seen ', topic, ': ', count(*)) FROM sagastream.seen_events GROUP BY topic
                ORDER BY 1";
    let kept = [
        "applied 1 31: 1200",
        "applied 29 29: 1200",
        "applied 31 1: 1200",
        "calling 31 31: 1200",
        "reversing 31 31: 1200",
        "seen 29: 2500",
        "watched 31 31: 1200",
    ];
    wait_for("the old rows, and no others, to go", async || {
        let rows = participant.database.query(left, &[]).await?;
        Ok(rows.iter().map(|row| row.get::<_, &str>(0)).eq(kept).then_some(()))
    })
    .await
}

#[tokio::test]
async fn a_purged_step_is_expired_even_at_an_instance_with_a_longer_horizon() -> Result<()> {
    let participant = Participant::new("forgetful").await?;
    let first = command("Act", Do, "saga", r#""ok""#);
    participant.run(|service| service.step(Act));
    assert_eq!(participant.wire.exchange(&first).await?.kind, "Applied");
    participant.run(|service| service.purge_horizon(Duration::from_secs(1)));
    wait_until_empty(&participant, "SELECT FROM sagastream.steps").await?;

    for intent in [Do, Ask, Block, Undo] {
        let late =
            Envelope { first_sent_at: first.first_sent_at, ..command("Act", intent, "saga", r#""ok""#) };
        assert_eq!(participant.wire.exchange(&late).await?.kind, "Expired");
    }
    assert_eq!(participant.wire.exchange(&command("Act", Do, "new", r#""ok""#)).await?.kind, "Applied");
    assert_eq!(participant.effects().await?, ["do saga", "do new"]);
    Ok(())
}

#[tokio::test]
async fn the_horizon_that_is_set_is_the_one_that_expires_a_step() -> Result<()> {
    let participant = Participant::new("horizon").await?;
    assert!(failure_of(participant.service().purge_horizon(Duration::ZERO)).await?.contains("horizon"));
    participant.run(|service| service.step(Act).purge_horizon(Duration::from_secs(3600)));
    for (minutes, answer) in [(61, "Expired"), (30, "Applied")] {
        let first_sent_at = Some(Timestamp::from_millis(Timestamp::now().millis() - minutes * 60_000));
        let old = Envelope { first_sent_at, ..command("Act", Do, answer, r#""ok""#) };
        assert_eq!(participant.wire.exchange(&old).await?.kind, answer);
    }
    Ok(())
}

#[tokio::test]
async fn a_service_whose_events_are_all_purged_is_not_new_to_their_topic() -> Result<()> {
    let participant = Participant::new("quiet").await?;
    let seen = "INSERT INTO sagastream.seen_events VALUES ('m', 'quiet-news', now() - interval '31 days')";
    participant.database.query(seen, &[]).await?;
    participant.run(|service| service);
    wait_until_empty(&participant, "SELECT FROM sagastream.seen_events").await?;

    let wire = Wire::new(&SERVERS.kafka, "quiet-news", "quiet-news").await?;
    wire.send(&command("First", Do, "saga", "{}")).await?;
    expire("quiet-news").await?;
    let returning = Service::new("quiet", SERVERS.kafka.clone(), participant.database.clone());
    assert!(failure_of(returning.events("quiet-news", Listen)).await?.contains("expired unread"));
    Ok(())
}
