//! Commands on real Kafka and Postgres. Scenarios that wait for the sweep run side by side.

use crate::api::Fault;
use crate::rig::{EXAMPLE, Rig, SERVERS, TOKEN};
use anyhow::Result;
use sagastream_proto::Intent::{Ask, Block, Do, Settle, Undo};
use serde_json::json;
use std::time::Duration;

fn without_look_up() -> String {
    let (before, rest) = EXAMPLE.split_once("[step.ticket.look_up]").unwrap();
    format!("{before}{}", &rest[rest.find("[step").unwrap()..])
}

#[tokio::test]
async fn a_step_is_applied_once_refused_for_a_reason_and_undone_by_the_id_that_it_was_given() -> Result<()> {
    let mut rig = Rig::start("plain", EXAMPLE, &[]).await?;
    for _ in 0..2 {
        let reply = rig.exchange("a", Do, json!({})).await?;
        assert_eq!((&reply["type"], &reply["payload"]), (&json!("TicketOpened"), &json!({ "ticket": 1 })));
    }
    assert_eq!(rig.answer("a", Undo).await?, "TicketCancelled");
    let [open, cancel] = &rig.seen("")[..] else { panic!("there were not two calls") };
    assert_eq!(cancel.line, "POST /tickets/1/cancel");
    assert_eq!(open.headers["authorization"], format!("Bearer {TOKEN}"));
    assert_ne!(open.headers["idempotency-key"], cancel.headers["idempotency-key"]);

    let reply = rig.exchange("b", Do, json!({ "payload": { "subject": "" } })).await?;
    assert_eq!(reply["type"], "TicketRefused");
    assert_eq!(reply["reason"], "the API answered 422: the subject is empty");

    assert_eq!(rig.answer("c", Undo).await?, "TicketCancelled");
    assert_eq!(rig.answer("c", Do).await?, "TicketRefused");
    assert_eq!(rig.tickets(), ["cancelled"]);

    for path in ["ready", "metrics"] {
        assert_eq!(reqwest::get(format!("{}/{path}", rig.url)).await?.status(), 200);
    }
    rig.stop.cancel();
    rig.running.await?
}

#[tokio::test]
async fn an_unknown_outcome_is_never_a_refusal_and_never_a_second_effect() -> Result<()> {
    tokio::try_join!(
        a_timeout_after_the_effect_is_looked_up(),
        passing_statuses_are_tried_again(),
        retry_after_is_waited_out("seconds", Fault::RetryAfterSeconds(8)),
        retry_after_is_waited_out("date", Fault::RetryAfterDate(8)),
        with_no_look_up_an_undo_waits_for_the_outcome(),
        a_request_that_is_not_idempotent_is_repeated_only_if_it_did_nothing(),
    )
    .map(drop)
}

async fn a_timeout_after_the_effect_is_looked_up() -> Result<()> {
    let mut rig = Rig::start("timeout", EXAMPLE, &[Fault::Hang]).await?;
    assert_eq!(rig.exchange("a", Do, json!({})).await?["payload"], json!({ "ticket": 1 }));
    assert_eq!(rig.seen("POST").len(), 1);
    assert_eq!(rig.answer("a", Undo).await?, "TicketCancelled");
    assert_eq!(rig.tickets(), ["cancelled"]);
    Ok(())
}

async fn passing_statuses_are_tried_again() -> Result<()> {
    let faults = [401, 403, 408, 409, 429, 500, 503].map(Fault::Status);
    let mut rig = Rig::start("passing", EXAMPLE, &faults).await?;
    let mut ids = Vec::new();
    for saga in 0..faults.len() {
        ids.push(rig.send(&saga.to_string(), Do, json!({})).await?);
    }
    for id in ids {
        assert_eq!(rig.reply_to(&id).await?["type"], "TicketOpened");
    }
    assert_eq!(rig.tickets(), faults.map(|_| "open"));
    Ok(())
}

async fn retry_after_is_waited_out(name: &str, fault: Fault) -> Result<()> {
    let mut rig = Rig::start(name, EXAMPLE, &[fault]).await?;
    assert_eq!(rig.answer("a", Do).await?, "TicketOpened");
    let seen = rig.seen("");
    assert!(seen[1].at - seen[0].at >= Duration::from_secs(8));
    Ok(())
}

async fn with_no_look_up_an_undo_waits_for_the_outcome() -> Result<()> {
    let mut rig = Rig::start("blind", &without_look_up(), &[Fault::Crash]).await?;
    rig.api.lock().down_after_faults = true;
    let id = rig.send("a", Do, json!({})).await?;
    rig.wait_for_posts(1).await?;
    for intent in [Ask, Block, Undo] {
        assert_eq!(rig.answer("a", intent).await?, "StillWorking");
    }
    rig.api.lock().down_after_faults = false;
    assert_eq!(rig.reply_to(&id).await?["type"], "TicketOpened");
    assert_eq!(rig.answer("a", Undo).await?, "TicketCancelled");
    assert_eq!(rig.tickets(), ["cancelled"]);
    Ok(())
}

async fn a_request_that_is_not_idempotent_is_repeated_only_if_it_did_nothing() -> Result<()> {
    let file = without_look_up().replace("idempotent = true", "idempotent = false");
    let mut rig = Rig::start("once", &file, &[Fault::Crash, Fault::Status(429)]).await?;
    rig.send("crashed", Do, json!({})).await?;
    rig.wait_for_posts(1).await?;
    // The sweep has been to the earlier step by the time that it comes to this one.
    assert_eq!(rig.answer("throttled", Do).await?, "TicketOpened");
    assert_eq!(rig.answer("crashed", Undo).await?, "StillWorking");
    assert_eq!(rig.seen("POST").len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_void_bars_a_key_or_finds_its_effect_and_a_settled_step_can_be_undone() -> Result<()> {
    let void = r#"
        [step.ticket.void]
        method = "POST"
        url = "${env.TICKETS_URL}/voids/${key}"
        state = "status"
        applied = ["open"]
        barred = ["cancelled"]"#;
    let mut rig = Rig::start("void", &format!("{EXAMPLE}{void}"), &[]).await?;
    rig.api.lock().down_after_faults = true;
    rig.send("lost", Do, json!({})).await?;
    rig.wait_for_posts(1).await?;
    assert_eq!(rig.answer("lost", Block).await?, "TicketBarred");

    for (saga, intent) in [("found", Block), ("settled", Settle)] {
        rig.api.lock().faults.push_back(Fault::Crash);
        let tickets = rig.tickets().len();
        rig.send(saga, Do, json!({})).await?;
        sagastream_stack::wait_for("a ticket", async || Ok((rig.tickets().len() > tickets).then_some(())))
            .await?;
        assert_eq!(rig.exchange(saga, intent, json!({ "applied": true })).await?["type"], "TicketOpened");
        assert_eq!(rig.answer(saga, Undo).await?, "TicketCancelled");
    }
    assert_eq!(rig.tickets(), ["cancelled"; 3]);
    Ok(())
}

#[tokio::test]
async fn a_secret_stays_out_of_logs_replies_and_dead_letters() -> Result<()> {
    let file = without_look_up().replace("/cancel", "/cancel?token=${env.TICKETS_TOKEN}");
    let mut rig = Rig::start("secret", &file, &[Fault::Echo(422)]).await?;
    assert_eq!(rig.exchange("a", Do, json!({})).await?["reason"], "the API answered 422: bad: ***");
    for (saga, fault, error) in [
        ("c", Fault::Echo(200), "`id` holds a secret"),
        ("d", Fault::Echo(404), "answered 404"),
        ("e", Fault::Status(307), "redirects are not followed"),
        ("f", Fault::Flood, "over 1000000 bytes"),
    ] {
        rig.api.lock().faults = [fault; 4].into();
        let letter = rig.dead_letter(saga, json!({})).await?;
        assert!(letter.contains(error), "{letter}");
    }
    assert_eq!(rig.answer("b", Do).await?, "TicketOpened");
    rig.api.lock().faults = [Fault::Hang].into();
    assert_eq!(rig.answer("b", Undo).await?, "TicketCancelled");

    let log = std::fs::read_to_string(SERVERS.log.path())?;
    assert!(log.contains("the `undo` of repairs/b/ticket") && log.contains("timed out"));
    assert!(!log.contains("t0ken") && !json!(rig.heard).to_string().contains("t0ken"));
    Ok(())
}

#[tokio::test]
async fn a_token_that_is_only_a_part_of_its_variable_stays_out_of_a_reason() -> Result<()> {
    let in_a_header = EXAMPLE.replace("Bearer ${env.TICKETS_TOKEN}", "${env.TICKETS_AUTHORIZATION}");
    // The header is only what the API echoes here. The bridge knows the token from the URL alone.
    let in_a_url = EXAMPLE.replace("${env.TICKETS_TOKEN}", TOKEN).replace("TICKETS_URL", "TICKETS_HOOK");
    for (name, file) in [("header", in_a_header), ("hook", in_a_url)] {
        let mut rig = Rig::start(name, &file, &[Fault::Echo(422)]).await?;
        assert_eq!(rig.exchange("a", Do, json!({})).await?["reason"], "the API answered 422: bad: ***");
    }
    Ok(())
}

#[tokio::test]
async fn a_payloads_text_stays_text_wherever_it_goes() -> Result<()> {
    let file = r#"
        saga = "saga.toml"
        [step.ticket.do]
        method = "PUT"
        url = "${env.TICKETS_URL}/a/${payload.path}?q=${payload.text}&none=${payload.none?}"
        headers = { X-Note = "${payload.header}" }
        json = { whole = "${payload.list}", within = '"${payload.text}" $${x}', none = "${payload.none?}", n = 1 }
        [step.ticket.undo]
        method = "PUT"
        url = "${env.TICKETS_URL}/${saga_id}"
        form = { "a b" = "=${payload.text}", n = "${payload.list.0}" }"#;
    let mut rig = Rig::start("text", file, &[]).await?;
    let payload = |path, header| json!({ "payload": { "path": path, "header": header, "text": "&é\"${key}", "list": [1.5, "x"] } });
    for intent in [Do, Undo] {
        rig.exchange("a@b", intent, payload("b/c?d#e", "Zoë")).await?;
    }
    let [put, undo] = &rig.seen("")[..] else { panic!("there were not two calls") };
    assert_eq!(put.line, "PUT /a/b%2Fc%3Fd%23e?q=%26%C3%A9%22%24%7Bkey%7D&none=");
    assert_eq!(put.headers["x-note"].as_bytes(), "Zoë".as_bytes());
    let body = json!({ "whole": [1.5, "x"], "within": "\"&é\"${key}\" ${x}", "none": null, "n": 1 });
    assert_eq!(put.body.parse::<serde_json::Value>()?, body);
    assert_eq!((&*undo.line, &*undo.body), ("PUT /a%40b", "a%20b=%3D%26%C3%A9%22%24%7Bkey%7D&n=1.5"));

    for (saga, fields, error) in [
        ("up", payload("..", "x"), "${payload.path} is empty or has"),
        ("down", payload("a/../b", "x"), "${payload.path} is empty or has"),
        ("empty", payload("", "x"), "${payload.path} is empty or has"),
        ("lines", payload("a", "x\r\nX-More: y"), "${payload.header} has a line break"),
        ("absent", json!({}), "${payload.path} has no value"),
        ("..", payload("a", "x"), "cannot make the `undo`"),
    ] {
        let letter = rig.dead_letter(saga, fields).await?;
        assert!(letter.contains(error), "{letter}");
    }
    assert_eq!(rig.seen("").len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_traceparent_reaches_the_api_from_the_sweep_too_and_a_malformed_one_is_ignored() -> Result<()> {
    let traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let mut rig = Rig::start("traced", EXAMPLE, &[Fault::Status(500)]).await?;
    for (saga, header) in [("a", traceparent), ("b", "00-\r\nx: y")] {
        rig.traceparent = Some(header);
        assert_eq!(rig.answer(saga, Do).await?, "TicketOpened");
    }
    let [first, swept, untraced] = &rig.seen("POST")[..] else { panic!("there were not three calls") };
    assert_eq!([&first.headers["traceparent"], &swept.headers["traceparent"]], [traceparent; 2]);
    assert!(!untraced.headers.contains_key("traceparent"));
    Ok(())
}
