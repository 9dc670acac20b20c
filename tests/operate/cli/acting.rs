//! The verbs that change sagas and dead letters.

use super::{Cli, assert_says};
use crate::fixture::patient_saga;
use crate::rig::{App, impatient_saga};
use anyhow::Result;
use sagastream_proto::Envelope;

const PAYLOAD: &str = r#"{"order":{},"stock":{},"payment":{"amount":12345678901234567890123}}"#;

#[tokio::test]
async fn exit_codes_tell_how_a_start_has_ended() -> Result<()> {
    let app = App::start(&patient_saga(&[]), 1, &[]).await?;
    let cli = Cli(&app.api.url);
    let start = |id: &str, wait: &str| format!("start order --id {id} --payload {PAYLOAD} --wait {wait}");

    assert_says(&cli.expect(9, &start("paid", "100ms")).await?, &["paid has not ended after 100ms"]);
    app.answer("inventory", "paid", "ReserveStock", "StockReserved").await?;
    app.answer("payment", "paid", "ChargePayment", "PaymentCaptured").await?;
    assert_says(&cli.expect(0, &start("paid", "2m")).await?, &["paid is completed (CONFIRMED)"]);
    cli.expect(4, "cancel paid").await?;

    let line = start("sold-out", "2m");
    let refusal = app.answer("inventory", "sold-out", "ReserveStock", "StockRejected");
    let (undone, ()) = tokio::try_join!(cli.expect(7, &line), refusal)?;
    assert_says(&undone, &["sold-out is compensated (REJECTED)"]);

    let other = r#"start --id paid --payload {"order":1,"stock":2,"payment":3}"#;
    assert_says(&cli.expect(4, other).await?, &["another input"]);
    assert_says(&cli.expect(4, r#"start --payload {"order":1}"#).await?, &["no part `stock`"]);
    assert_says(&cli.expect(3, "describe nobody").await?, &["no saga has this id"]);
    assert_says(&cli.expect(2, "list --status stuck").await?, &["use running, compensating, parked"]);
    Ok(())
}

#[tokio::test]
async fn a_cancel_that_the_pivot_in_flight_can_still_refuse_is_reported_as_pending() -> Result<()> {
    let app = App::start(&patient_saga(&[]), 1, &[]).await?;
    let cli = Cli(&app.api.url);
    for id in ["one", "many"] {
        app.start_order(id).await?;
        app.answer("inventory", id, "ReserveStock", "StockReserved").await?;
    }
    cli.until("count --state STOCK_RESERVED", "2 sagas").await?;
    assert_says(&cli.expect(9, "cancel one").await?, &["one turns back unless"]);
    assert_says(&cli.expect(9, "cancel --prefix many --reason late --yes").await?, &["1 accepted"]);
    app.answer("payment", "one", "ChargePayment", "PaymentCaptured").await?;
    cli.until("describe one", "one is completed").await?;
    Ok(())
}

#[tokio::test]
async fn a_payload_and_an_id_arrive_as_given_and_are_shown_as_text() -> Result<()> {
    let saga = patient_saga(&[]).replace("[outcome]", APPROVAL);
    let app = App::start(&saga, 1, &[]).await?;
    let cli = Cli(&app.api.url);
    let id = "a/b?c%20\u{9b}2J\u{202e}é";
    let saved = format!("\u{feff}\r\n{}\r\n", PAYLOAD.replace(',', ",\r\n"));
    let started = cli.pipe(&saved, &format!("start --id {id} --payload -")).await?;
    assert_eq!(started.code, 0, "{started:#?}");
    cli.until("list", r"a/b?c%20\u{9b}2J\u{202e}é order running").await?;

    let sent = cli.expect(0, &format!(r#"event {id} Approved --payload {{"by":"ann"}}"#)).await?;
    assert_says(&sent, &["Applied."]);
    let described = cli.expect(0, &format!("describe {id} --payloads")).await?;
    assert_says(&described, &[r#"{"amount":12345678901234567890123}"#, r#"{"by":"ann"}"#]);
    assert_eq!(cli.json(&format!("describe {id}")).await?["sagaId"], id);

    cli.expect(0, &format!("cancel {id} --reason \u{1b}[2Jgone")).await?;
    for verb in ["describe", "history", "describe --json"] {
        let text = cli.expect(0, &format!("{verb} {id}")).await?;
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    Ok(())
}

const APPROVAL: &str = r#"[[step]]
name = "approve"
kind = "retriable"
wait = { event = "Approved", timeout = "10m" }

[outcome]"#;

#[tokio::test]
async fn a_bulk_retry_acts_only_once_agreed_and_only_on_what_matches() -> Result<()> {
    let app = App::start(&impatient_saga(), 1, &[]).await?;
    let cli = Cli(&app.api.url);
    tokio::try_join!(
        app.park_order("a-1"),
        app.park_order("a-2"),
        app.park_order("b-1"),
        app.park_order("b-2")
    )?;
    cli.until("count --status parked", "4 sagas").await?;
    let retries = async |id: &str| {
        anyhow::Ok(cli.expect(0, &format!("history {id}")).await?.matches("retried").count())
    };

    let retry = "retry --status parked --prefix a-";
    assert_says(&cli.expect(0, &format!("{retry} --dry-run")).await?, &["2 sagas match", "2 order parked"]);
    assert_says(&cli.expect(1, &format!("{retry} --reason back")).await?, &["agree with --yes"]);
    assert_eq!(retries("a-1").await?, 0);

    assert_says(&cli.expect(0, &format!("{retry} --reason back --author ann --yes")).await?, &["2 applied"]);
    assert_says(&cli.expect(0, "history a-2").await?, &["ann retried the saga (back)"]);
    assert_eq!([retries("a-1").await?, retries("a-2").await?, retries("b-1").await?], [1, 1, 0]);

    cli.expect(0, "resolve b-1 --step charge --applied --reason seen").await?;
    let login = nix::unistd::User::from_uid(nix::unistd::Uid::current())?.unwrap().name;
    assert_says(
        &cli.expect(0, "history b-1").await?,
        &[&format!("{login} resolved `charge` as applied (seen)")],
    );
    assert_says(&cli.expect(0, "abandon b-2 --reason lost").await?, &["b-2 is abandoned"]);
    Ok(())
}

#[tokio::test]
async fn dead_letters_are_listed_shown_replayed_and_discarded() -> Result<()> {
    let app = App::start(&patient_saga(&[]), 1, &[]).await?;
    let cli = Cli(&app.api.url);
    for id in ["early", "stray-1", "stray-2"] {
        let (message_id, kind) = (format!("for-{id}").into(), "StockRejected".into());
        let reply = Envelope { message_id, kind, saga_id: id.into(), ..Envelope::default() };
        app.topics.send("inventory.replies", &reply, &app.name).await?;
    }
    cli.until("status", "3 open dead letters").await?;
    let listed = cli.json("dead-letters list --saga-id early").await?;
    let id = listed["deadLetters"][0]["id"].as_str().unwrap();
    assert_says(&cli.expect(0, &format!("dead-letters show {id}")).await?, &["never started", "for-early"]);
    let original = cli.run(&format!("dead-letters show {id} --original")).await?.out;
    assert_eq!(serde_json::from_str::<serde_json::Value>(&original)?["messageId"], "for-early");

    app.start_order("early").await?;
    let replay = format!("dead-letters replay {id} --reason started");
    assert_says(&cli.expect(0, &replay).await?, &["is replayed."]);
    cli.until("describe early", "early is compensated").await?;
    cli.expect(4, &replay).await?;

    assert_says(&cli.expect(2, "dead-letters discard --reason all --yes").await?, &["or a filter"]);
    let discard = format!("dead-letters discard --owner {} --error never --reason strays --yes", app.name);
    assert_eq!(cli.json(&discard).await?["applied"], 2);
    assert_says(&cli.expect(0, "dead-letters list").await?, &["No open dead letter"]);
    assert_says(&cli.expect(0, "dead-letters list --status discarded").await?, &["stray-1", "stray-2"]);
    Ok(())
}
