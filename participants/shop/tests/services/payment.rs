//! The payment service and the gateway simulator.

use crate::running::Running;
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use reqwest::Method;
use sagastream_proto::Intent::{Do, Undo};
use sagastream_proto::shop::{Payment, Receipt};
use sagastream_proto::{Encoding, Envelope};
use serde_json::{Value, json};
use std::path::Path;

async fn simulator(ledger: &Path) -> Result<Running> {
    Running::start(&["gateway-simulator", "--ledger", ledger.to_str().unwrap()]).await
}

/// Each entry's kind and order.
fn entries(ledger: &Path) -> Result<Vec<String>> {
    let summary = |entry: Value| format!("{} {}", entry["kind"].as_str().unwrap(), entry["orderId"]);
    std::fs::read_to_string(ledger)?.lines().map(|line| Ok(summary(serde_json::from_str(line)?))).collect()
}

#[tokio::test]
async fn a_card_is_charged_once_and_refunded_once() -> Result<()> {
    let ledger = tempfile::NamedTempFile::new()?;
    let gateway = simulator(ledger.path()).await?;
    let (kafka, database) = (&SERVERS.kafka, SERVERS.postgres.create_database("payment").await?);
    let args = ["payment", "--brokers", kafka.brokers(), "--database", &database, "--gateway", &gateway.url];
    let payment = Running::start(&args).await?;

    let wire = Wire::new(kafka, "payment.commands", "payment.replies").await?;
    let encoding = Encoding::Protobuf;
    for (intent, order_id, card, answer) in [
        (Do, 1, "tok_ok", "PaymentCaptured"),
        (Do, 1, "tok_ok", "PaymentCaptured"),
        (Do, 2, "tok_declined", "PaymentFailed"),
        (Undo, 2, "tok_declined", "PaymentRefunded"),
        (Undo, 1, "tok_ok", "PaymentRefunded"),
        (Undo, 1, "tok_ok", "PaymentRefunded"),
    ] {
        let payload =
            encoding.write(&Payment { order_id, amount: 5, currency: "VND".into(), card: card.into() });
        let kind = if intent == Do { "ChargePayment" } else { "RefundPayment" };
        let command = Envelope { encoding, ..command(kind, intent, &format!("order-{order_id}"), payload) };
        let reply = wire.exchange(&command).await?;
        assert_eq!(reply.kind, answer);
        if answer == "PaymentCaptured" {
            assert_eq!(encoding.read::<Receipt>(&reply.payload)?.charge_id, "ch_1");
        }
    }
    assert_eq!(entries(ledger.path())?, ["charge 1", "decline 2", "refund 1"]);
    payment.stop().await
}

#[tokio::test]
async fn the_simulator_remembers_its_keys_across_a_crash_in_mid_line() -> Result<()> {
    let ledger = tempfile::NamedTempFile::new()?;
    let charge = async |gateway: &Running, key: &str, order: i64| {
        let body = json!({ "key": key, "orderId": order, "amount": 5, "currency": "VND", "card": "tok_ok" });
        anyhow::Ok(gateway.request(Method::POST, "/charges").json(&body).send().await?.status())
    };
    let gateway = simulator(ledger.path()).await?;
    assert_eq!(charge(&gateway, "a", 1).await?, 200);
    assert!(simulator(ledger.path()).await.is_err(), "one ledger has one simulator");
    gateway.stop().await?;
    std::fs::write(&ledger, std::fs::read_to_string(&ledger)? + r#"{"kind":"charge","ke"#)?;

    let gateway = simulator(ledger.path()).await?;
    assert_eq!(charge(&gateway, "a", 1).await?, 200);
    assert_eq!(charge(&gateway, "a", 9).await?, 409);
    assert_eq!(charge(&gateway, "b", 2).await?, 200);
    assert_eq!(entries(ledger.path())?, ["charge 1", "charge 2"]);
    Ok(())
}
