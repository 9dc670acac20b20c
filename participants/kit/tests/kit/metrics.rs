//! Metrics, above all while something is stuck.

use crate::participant::{Act, Participant};
use crate::servers::command;
use anyhow::Result;
use sagastream_kit::{CancellationToken, KafkaSettings, Metrics, Service};
use sagastream_proto::Intent::Do;
use sagastream_stack::{Port, wait_for};

/// Waits until the series whose name and labels begin with `series` has a value that is `wanted`.
async fn reaches(metrics: &Metrics, series: &str, wanted: impl Fn(f64) -> bool) -> Result<()> {
    let series = format!("sagastream_participant_{series}");
    wait_for(&series, async || {
        let page = metrics.render();
        let value =
            page.lines().find(|line| line.starts_with(&series)).and_then(|line| line.rsplit_once(' '));
        Ok(value.map(|(_, value)| value.parse()).transpose()?.filter(|value| wanted(*value)).map(drop))
    })
    .await
}

#[tokio::test]
async fn lag_grows_while_a_handler_is_stuck_and_answers_and_dead_letters_are_counted() -> Result<()> {
    let participant = Participant::new("measured").await?;
    let closed = participant.close_gate().await?;
    let service = participant.service().step(Act);
    let metrics = service.metrics();
    tokio::spawn(service.run(CancellationToken::new()));
    participant.wire.send(&command("Act", Do, "wait", r#""wait""#)).await?;
    participant.wait_at_gate(1).await?;
    for saga in ["ok", "refuse", "fail"] {
        participant.wire.send(&command("Act", Do, saga, format!("{saga:?}"))).await?;
    }
    let lag = r#"consumer_lag{service="measured",topic="measured.commands"}"#;
    reaches(&metrics, lag, |lag| lag == 4.0).await?;

    closed.commit().await?;
    reaches(&metrics, lag, |lag| lag == 0.0).await?;
    reaches(&metrics, r#"commands_answered_total{answer="success""#, |count| count == 2.0).await?;
    reaches(&metrics, r#"commands_answered_total{answer="refusal""#, |count| count == 1.0).await?;
    reaches(&metrics, "dead_letters_total", |count| count == 1.0).await
}

#[tokio::test]
async fn the_outboxs_depth_and_age_are_right_while_kafka_is_away() -> Result<()> {
    let participant = Participant::new("stalled").await?;
    let (database, no_broker) = (&participant.database, Port::claim()?);
    let kafka = KafkaSettings::new(no_broker.address().to_string());
    let service = Service::new("stalled", kafka, database.clone());
    let metrics = service.metrics();
    tokio::spawn(service.run(CancellationToken::new()));
    let sql = "INSERT INTO sagastream.outbox (topic, value, created_at)
               SELECT 'stalled.replies', '', now() - hours * interval '1 h' FROM unnest(ARRAY[2, 1, 0]) hours";
    database.query(sql, &[]).await?;
    reaches(&metrics, "outbox_depth", |depth| depth == 3.0).await?;
    reaches(&metrics, "outbox_oldest_age_seconds", |age| (7200.0..7500.0).contains(&age)).await?;

    participant.run(|service| service);
    reaches(&metrics, "outbox_depth", |depth| depth == 0.0).await?;
    reaches(&metrics, "outbox_oldest_age_seconds", |age| age == 0.0).await
}
