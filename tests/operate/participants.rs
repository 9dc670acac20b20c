//! Whether a participant has live consumers, and its lag.

use crate::fixture::patient_saga;
use crate::outage::Outage;
use crate::rig::{App, saga_path};
use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use sagastream_stack::{Role, wait_for};
use sagastream_transport::KafkaSettings;
use serde_json::Value;
use std::time::Duration;

fn says(saga: &Value, sentence: &str) -> bool {
    saga["explanation"].as_array().is_some_and(|all| all.iter().any(|it| it == sentence))
}

#[tokio::test]
async fn orders_behind_a_stopped_payment_service_say_so_with_the_number_of_waiting_commands() -> Result<()> {
    let Outage { mut it, api, payment } = Outage::start(patient_saga(&[]), 200, |_, _| {}).await?;
    let dead = format!("{payment} has no live consumer and a lag of 200.");
    let saga = api.until(&saga_path(&it.accepted[0].saga_id), |saga| says(saga, &dead)).await?;
    let first = saga["explanation"][0].as_str().unwrap_or_default();
    assert!(first.starts_with(&format!("Waiting for {payment} to answer ChargePayment since ")), "{first}");
    assert_eq!(saga["participants"][0]["group"], format!("{payment}.{payment}.commands"));
    let lag = format!("sagastream_participant_lag{{participant=\"{payment}\"}} 200\n");
    wait_for(&lag, async || Ok(api.text("/metrics").await?.contains(&lag).then_some(()))).await?;

    it.shop.restart(Role::Payment).await?;
    let alive = format!("{payment} has 1 live consumer and no lag.");
    api.until("/participants", |all| all["participants"][1]["note"] == *alive).await?;
    it.clean_audit().await.map(drop)
}

#[tokio::test]
async fn a_group_is_found_whatever_its_name_and_protocol_and_is_not_mistaken_for_a_bystander() -> Result<()> {
    let app = App::start(&patient_saga(&[]), 1, &[]).await?;
    let (inventory, kafka) =
        (format!("{}inventory", app.prefix), KafkaSettings::new(app.servers.kafka.brokers()));
    let expect = async |rest: &str| {
        let note = format!("{inventory} has {rest}.");
        app.api.until("/participants", |all| all["participants"][0]["note"] == *note).await
    };
    let read_one = async |group: &str, protocol: &str| {
        let mut config = kafka.client();
        config.set("group.id", group).set("group.protocol", protocol);
        let consumer: BaseConsumer =
            config.set("auto.offset.reset", "earliest").set("enable.auto.commit", "false").create()?;
        consumer.subscribe(&[&format!("{inventory}.commands")])?;
        let commit = async || {
            let record = consumer.poll(Duration::ZERO).transpose()?;
            Ok(record.map(|record| consumer.commit_message(&record, CommitMode::Sync)).transpose()?)
        };
        wait_for("a command", commit).await?;
        anyhow::Ok(consumer)
    };
    for id in ["a", "b", "c"] {
        app.start_order(id).await?;
    }
    expect("no live consumer and a lag of 3").await?;

    let _archiver = read_one(&format!("{}archiver", app.prefix), "consumer").await?;
    expect("1 live consumer and a lag of 2").await?;

    let own = format!("{inventory}-in-go");
    drop(read_one(&own, "classic").await?);
    expect(&format!("no live consumer and a lag of 2, in the group {own}")).await.map(drop)
}
