//! The payment service and the gateway simulator.

use crate::running::Running;
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use reqwest::Method;
use sagastream_proto::Intent::{Ask, Block, Do, Undo};
use sagastream_proto::shop::{Payment, Receipt};
use sagastream_proto::{Encoding, Envelope};
use sagastream_stack::wait_for;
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
async fn a_card_is_charged_once_and_refunded_once_whatever_becomes_of_the_call() -> Result<()> {
    let ledger = tempfile::NamedTempFile::new()?;
    let gateway = simulator(ledger.path()).await?;
    let (kafka, database) = (&SERVERS.kafka, SERVERS.postgres.create_database("payment").await?);
    let args = ["payment", "--brokers", kafka.brokers(), "--database", &database, "--gateway", &gateway.url];
    let payment = Running::start(&args).await?;

    let wire = Wire::new(kafka, "payment.commands", "payment.replies").await?;
    let encoding = Encoding::Protobuf;
    let command = |intent, order_id, card: &str| {
        let payload = encoding.write(&Payment {
            order_id,
            amount: 5,
            currency: "VND".into(),
            card: card.into(),
            phone: String::new(),
        });
        let kind = match intent {
            Do => "ChargePayment",
            Ask => "QueryPayment",
            Block => "CancelPayment",
            _ => "RefundPayment",
        };
        Envelope { encoding, ..command(kind, intent, &format!("order-{order_id}"), payload) }
    };
    let unanswered =
        [(3, "tok_timeout"), (4, "tok_timeout"), (5, "tok_late")].map(|it| command(Do, it.0, it.1));
    for (charge, entry) in unanswered.iter().zip(["charge 3", "charge 4", "pending 5"]) {
        wire.send(charge).await?;
        wait_for(entry, async || Ok(entries(ledger.path())?.into_iter().find(|it| it == entry))).await?;
    }
    for (intent, order_id, card, answer) in [
        (Ask, 3, "tok_timeout", "PaymentCaptured"),
        (Undo, 4, "tok_timeout", "PaymentRefunded"),
        (Ask, 5, "tok_late", "StillWorking"),
        (Block, 5, "tok_late", "PaymentCancelled"),
        (Ask, 1, "tok_ok", "NotFound"),
        (Do, 1, "tok_ok", "PaymentCaptured"),
        (Do, 1, "tok_ok", "PaymentCaptured"),
        (Block, 1, "tok_ok", "PaymentCaptured"),
        (Do, 2, "tok_declined", "PaymentFailed"),
        (Undo, 2, "tok_declined", "PaymentRefunded"),
        (Undo, 1, "tok_ok", "PaymentRefunded"),
        (Undo, 1, "tok_ok", "PaymentRefunded"),
        (Block, 6, "tok_ok", "PaymentCancelled"),
        (Do, 6, "tok_ok", "PaymentFailed"),
    ] {
        let reply = wire.exchange(&command(intent, order_id, card)).await?;
        assert_eq!(reply.kind, answer, "{intent:?} of order {order_id}");
        if answer == "PaymentCaptured" {
            let charge_id = if order_id == 3 { "ch_1" } else { "ch_4" };
            assert_eq!(encoding.read::<Receipt>(&reply.payload)?.charge_id, charge_id);
        }
    }
    gateway.request(Method::POST, "/captures").json(&json!({ "key": "app/order-5/step" })).send().await?;
    assert_eq!(wire.reply_to(&unanswered[2]).await?.kind, "PaymentCaptured");
    assert_eq!(wire.exchange(&command(Undo, 5, "tok_late")).await?.kind, "PaymentRefunded");
    assert_eq!(
        entries(ledger.path())?.join(", "),
        "charge 3, charge 4, pending 5, refund 4, charge 1, decline 2, refund 1, charge 5, refund 5"
    );
    payment.stop().await
}

#[tokio::test]
async fn the_simulator_remembers_its_keys_across_a_crash_in_mid_line() -> Result<()> {
    let ledger = tempfile::NamedTempFile::new()?;
    // Gives the entry's kind, or else the status.
    let call = async |gateway: &Running, route: &str, key: &str, order: i64| {
        let card = if key == "late" { "tok_late" } else { "tok_ok" };
        let body = json!({ "key": key, "orderId": order, "amount": 5, "currency": "VND", "card": card });
        let answer = match route {
            "?" => gateway.request(Method::GET, &format!("/charges?key={key}")).send().await?,
            _ => gateway.request(Method::POST, route).json(&body).send().await?,
        };
        let status = answer.status();
        anyhow::Ok(answer.json::<Value>().await?["kind"].as_str().unwrap_or(status.as_str()).to_owned())
    };
    let gateway = simulator(ledger.path()).await?;
    assert_eq!(call(&gateway, "/charges", "a", 1).await?, "charge");
    assert_eq!(call(&gateway, "/voids", "void", 2).await?, "void");
    assert_eq!(call(&gateway, "/charges", "late", 3).await?, "504");
    assert!(simulator(ledger.path()).await.is_err(), "one ledger has one simulator");
    gateway.stop().await?;
    std::fs::write(&ledger, std::fs::read_to_string(&ledger)? + r#"{"kind":"charge","ke"#)?;

    // A child that another test is just starting shares the ledger's lock for a moment.
    let gateway = wait_for("the ledger to open", async || Ok(simulator(ledger.path()).await.ok())).await?;
    for (route, key, order, answer) in [
        ("/charges", "a", 1, "charge"),
        ("/charges", "a", 9, "409"),
        ("/voids", "a", 1, "charge"),
        ("/charges", "void", 2, "void"),
        ("/refunds", "void", 2, "409"),
        ("/captures", "void", 2, "409"),
        ("?", "unknown", 0, "none"),
        ("?", "late", 3, "none"),
        ("/voids", "late", 3, "none"),
        ("/refunds", "late", 3, "409"),
        ("/captures", "late", 3, "charge"),
        ("/captures", "late", 3, "charge"),
        ("?", "late", 3, "charge"),
        ("/refunds", "late", 3, "refund"),
        ("/refunds", "late", 3, "refund"),
        ("/charges", "late", 3, "refund"),
    ] {
        assert_eq!(call(&gateway, route, key, order).await?, answer, "{route} of {key}");
    }
    assert_eq!(entries(ledger.path())?, ["charge 1", "void 2", "pending 3", "charge 3", "refund 3"]);
    Ok(())
}
