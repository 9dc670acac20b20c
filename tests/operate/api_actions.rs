//! Starting sagas and acting on them, over HTTP.

use crate::fixture::{Fixture, LAST_ITEM, last_item, patient_saga};
use crate::rig::{Api, App, impatient_saga, saga_path};
use anyhow::Result;
use reqwest::{Method, StatusCode};
use sagastream_auditor::{Ending, GOOD_CARD, connect};
use sagastream_stack::Role;
use serde_json::{Value, json};

fn order(id: &str, stock: u32) -> Value {
    json!({"sagaId": id, "saga": "order", "payload": {"order": {}, "stock": stock, "payment": {}}})
}

fn signed(mut fields: Value) -> Value {
    (fields["author"], fields["reason"]) = ("on-call".into(), "it was stuck".into());
    fields
}

#[track_caller]
fn assert_refused((status, body): (StatusCode, Value), wanted: u16, cause: &str) {
    let names_cause = body["error"].as_str().is_some_and(|error| error.contains(cause));
    assert!(status == wanted && names_cause, "{status} {body} is no {wanted} with {cause:?}");
}

#[track_caller]
fn applied((status, saga): (StatusCode, Value)) -> Value {
    assert_eq!(status, StatusCode::OK, "{saga}");
    saga
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_is_made_once_and_can_be_waited_for_at_any_instance() -> Result<()> {
    let app = App::start(&patient_saga(&[]), 2, &[]).await?;
    let (near, far) = (&app.api, &app.instances[1].api);
    // One of the two has to ask the other.
    let wait_at = async |api: &Api| api.post("/sagas?wait=2m", order("a", 1)).await;
    let refuse = app.answer("inventory", "a", "ReserveStock", "StockRejected");
    let (one, other, ()) = tokio::try_join!(wait_at(near), wait_at(far), refuse)?;
    assert_eq!([&applied(one)["state"], &applied(other)["state"]], ["REJECTED", "REJECTED"]);
    assert_eq!(app.topics.kinds("inventory.commands")?, ["ReserveStock"]);
    for api in [near, far] {
        let repeat = api.post("/sagas", order("a", 1)).await?;
        assert_eq!(repeat, (StatusCode::ACCEPTED, json!({"sagaId": "a", "status": "compensated"})));
        assert_refused(api.post("/sagas", order("a", 2)).await?, 409, "another input");
    }

    let (status, running) =
        near.post("/sagas?wait=50ms", json!({"payload": order("", 1)["payload"]})).await?;
    assert_eq!(status, StatusCode::ACCEPTED);
    near.until(&saga_path(running["sagaId"].as_str().expect("an id")), |saga| saga["state"] == "PENDING")
        .await?;

    let race = async |api: &Api, stock| api.post("/sagas?wait=2m", order("raced", stock)).await;
    let refuse = app.answer("inventory", "raced", "ReserveStock", "StockRejected");
    let (one, other, ()) = tokio::try_join!(race(near, 1), race(far, 2), refuse)?;
    let (winner, loser, stock) = if one.0 == StatusCode::OK { (one, other, "1") } else { (other, one, "2") };
    assert_eq!(applied(winner)["state"], "REJECTED");
    assert_refused(loser, 409, "another input");
    assert_eq!(*app.command("inventory", "raced", "ReserveStock").await?.payload, *stock.as_bytes());
    Ok(())
}

#[tokio::test]
async fn input_passes_byte_for_byte_and_what_is_wrong_or_foreign_is_refused_unwritten() -> Result<()> {
    let app = App::start(&patient_saga(&[]), 1, &["--allow-host", "Sagas.test"]).await?;
    let (api, stock) = (&app.api, r#"{ "qty": 12345678901234567890.10, "é": "\u00e9" }"#);
    let post = |path: &str, body: String| {
        api.request(Method::POST, path).header("content-type", "application/json; charset=utf-8").body(body)
    };
    let saved = format!(
        "\u{feff}{{\r\n\"sagaId\": 5001, \"payload\": {{\"order\": 1, \"stock\": {stock}, \"payment\": 2}}}}\r\n"
    );
    assert_eq!(api.send(post("/sagas", saved)).await?.1, json!({"sagaId": "5001", "status": "accepted"}));
    assert_eq!(*app.command("inventory", "5001", "ReserveStock").await?.payload, *stock.as_bytes());
    assert_eq!(api.get("/sagas/5001/payloads").await?["parts"][0], json!({"name": "stock", "text": stock}));

    let large = |bytes| format!(r#"{{"payload": {{"stock": "{}"}}}}"#, "x".repeat(bytes));
    for (path, body, status, cause) in [
        ("/sagas", "{".into(), 400, "not JSON"),
        ("/sagas", "[]".into(), 400, "JSON object"),
        ("/sagas", r#"{"id": "a"}"#.into(), 422, "unknown field `id`"),
        ("/sagas", r#"{"sagaId": ""}"#.into(), 422, "`sagaId` is missing or empty"),
        ("/sagas", r#"{"saga": "ordre"}"#.into(), 422, "sagas: order"),
        ("/sagas", r#"{"payload": {"stock": 1}}"#.into(), 422, "no part `payment`"),
        ("/sagas", large(900_000), 413, "900000"),
        ("/sagas", large(990_000), 413, "900000"),
        ("/sagas?wait=1h", "{}".into(), 400, "5m at most"),
        ("/sagas?wiat=1s", "{}".into(), 400, "wiat"),
        ("/sagas/5001/retry", r#"{"author": "me"}"#.into(), 422, "`reason`"),
        ("/sagas/5001/abandon", r#"{"author": " ", "reason": "why"}"#.into(), 422, "`author`"),
        ("/sagas/5001/events", r#"{"type": "CancelSaga"}"#.into(), 422, "not an event"),
        ("/sagas/5002/cancel", String::new(), 404, "no saga"),
        ("/sagas/5001/undo", String::new(), 404, "no such route"),
    ] {
        assert_refused(api.send(post(path, body)).await?, status, cause);
    }

    let (cancel, read) =
        (|| post("/sagas/5001/cancel", "{}".into()), || api.request(Method::GET, "/sagas/5001"));
    for origin in ["http://foreign.test", "null", "http://127.0.0.1:1"] {
        assert_refused(api.send(cancel().header("origin", origin)).await?, 403, "another origin");
    }
    let form =
        api.request(Method::POST, "/sagas/5001/cancel").header("content-type", "text/plain").body("{}");
    assert_refused(api.send(form).await?, 415, "application/json");
    for host in ["foreign.test:7400", "localhost.foreign.test", "127.0.0.1.foreign.test"] {
        assert_refused(api.send(read().header("host", host)).await?, 403, "--allow-host");
    }
    for host in ["localhost:7400", "[::1]:7400", "sagas.test"] {
        let answer = read().header("host", host).send().await?.error_for_status()?;
        assert_eq!(answer.headers()["x-content-type-options"], "nosniff");
    }
    assert_eq!(
        (app.topics.records("app.requests")?.len(), app.topics.records("app.operations")?.len()),
        (1, 0)
    );
    assert_eq!(applied(api.send(cancel().header("origin", &api.url)).await?)["status"], "compensating");
    Ok(())
}

#[tokio::test]
async fn a_parked_saga_says_why_and_takes_the_actions_that_it_offers_and_no_others() -> Result<()> {
    let app = App::start(&impatient_saga(), 1, &[]).await?;
    let (api, payment) = (&app.api, format!("{}payment", app.prefix));
    let parked = app.park_order("a").await?;
    let offered = json!([{"action": "retry"}, {"action": "resolve", "step": "charge"}, {"action": "cancel"}, {"action": "abandon"}]);
    assert_eq!((&parked["actions"], &parked["label"]["cause"]), (&offered, &json!("silence")));
    let first = parked["explanation"][0].as_str().expect("a sentence");
    assert!(
        first.contains(&format!("for {payment} to answer ChargePayment since "))
            && first.ends_with("asked 3 times."),
        "{first}"
    );
    let no_consumer = format!("{payment} has no live consumer");
    api.until("/sagas/a", |saga| saga["explanation"][1].to_string().contains(&no_consumer)).await?;

    let retried = applied(api.post("/sagas/a/retry", signed(json!({}))).await?);
    assert!(
        retried["history"].to_string().contains("on-call retried the saga (it was stuck); sent QueryPayment")
    );
    let resolve =
        async |step| api.post("/sagas/a/resolve", signed(json!({"step": step, "applied": true}))).await;
    assert_refused(resolve("reserve").await?, 409, "cannot be resolved");
    assert_refused(resolve("chrage").await?, 422, "reserve, charge");
    assert_eq!(applied(resolve("charge").await?)["state"], "CONFIRMED");
    assert_refused(api.post("/sagas/a/cancel", json!({})).await?, 409, "has completed");
    assert_refused(api.post("/sagas/a/abandon", signed(json!({}))).await?, 409, "has ended");

    app.start_order("b").await?;
    let cancelled = applied(api.post("/sagas/b/cancel", json!({"reason": "too dear"})).await?);
    assert_eq!(cancelled["explanation"][0], "Turning back: cancelled: too dear.");
    assert_refused(api.post("/sagas/b/cancel", json!({})).await?, 409, "turning back already");
    let abandoned = applied(api.post("/sagas/b/abandon", signed(json!({}))).await?);
    assert_eq!(abandoned["actions"][0], json!({"action": "retry", "step": "reserve"}));
    assert_refused(api.post("/sagas/b/retry", signed(json!({}))).await?, 409, "nothing to retry");
    let undoing = applied(api.post("/sagas/b/retry", signed(json!({"step": "reserve"}))).await?);
    assert_eq!(undoing["steps"][0]["phase"], "undoing");
    assert_eq!(api.get("/sagas/b/history").await?["history"], undoing["history"]);
    assert!(app.topics.records("app.dlt")?.is_empty());
    Ok(())
}

#[tokio::test]
async fn an_event_reaches_the_step_that_waits_for_it_once() -> Result<()> {
    let approval = "[[step]]\nname = \"approve\"\nwait = { event = \"Approved\", timeout = \"1h\" }\n\n[[step]]\nname = \"reserve\"\nresults = [\"approve\"]";
    let app = App::start(&patient_saga(&[("[[step]]\nname = \"reserve\"", approval)]), 1, &[]).await?;
    app.api.post("/sagas", order("a", 1)).await?;
    let listening = app.api.until("/sagas/a", |_| true).await?;
    assert!(
        listening["actions"]
            .as_array()
            .expect("actions")
            .contains(&json!({"action": "event", "step": "approve", "event": "Approved"}))
    );

    let send = async |kind, id| {
        app.api.post("/sagas/a/events", json!({"type": kind, "messageId": id, "payload": {"by": "x"}})).await
    };
    assert_refused(send("Aproved", 1).await?, 422, "Aproved");
    let approved = applied(send("Approved", 1).await?);
    assert_eq!((&approved["state"], &approved["history"][1]["causedBy"]), (&json!("PENDING"), &json!(1)));
    assert_eq!(applied(send("Approved", 1).await?)["history"], approved["history"]);
    assert_refused(send("Approved", 2).await?, 409, "no longer awaits");
    assert_eq!(
        app.api.get("/sagas/a/payloads").await?["results"],
        json!([{"name": "approve", "text": r#"{"by":"x"}"#}])
    );
    Ok(())
}

#[tokio::test]
async fn a_step_resolved_by_hand_is_settled_at_its_participant_so_that_a_replay_applies_nothing() -> Result<()>
{
    let mut it = Fixture::start().await?;
    let (api, inventory) =
        (Api::new(it.shop.url(Role::Processor))?, connect(&it.shop.access().inventory_database).await?);
    inventory.batch_execute("ALTER TABLE reservations ADD CONSTRAINT jam CHECK (false)").await?;
    let resolved = it.place(last_item(1, GOOD_CARD, &[Ending::Cancelled])).await?.saga_id;
    let untouched = it.place(last_item(1, GOOD_CARD, &[Ending::Confirmed])).await?.saga_id;
    api.until("/dead-letters", |page| page["total"] == 2).await?;
    inventory.batch_execute("ALTER TABLE reservations DROP CONSTRAINT jam").await?;
    let replay = async |saga_id: &str| {
        let page = api.get(&format!("/dead-letters?sagaId={saga_id}")).await?;
        let id = page["deadLetters"][0]["id"].as_str().expect("a letter");
        api.post(&format!("/dead-letters/{id}/replay"), signed(json!({}))).await.map(applied)
    };

    let (path, verdict) = (saga_path(&resolved), signed(json!({"step": "reserve", "applied": false})));
    assert_eq!(applied(api.post(&format!("{path}/resolve"), verdict).await?)["state"], "CANCELLED");
    api.until(&path, |saga| saga["waitingFor"] == json!([])).await?;
    replay(&resolved).await?;
    api.until(&path, |saga| saga["history"].to_string().contains("ignored StockRejected")).await?;
    assert_eq!(it.stock(LAST_ITEM).await?, [1, 0, 0]);

    // The same replay does apply a step that nobody has resolved.
    replay(&untouched).await?;
    api.until(&saga_path(&untouched), |saga| saga["state"] == "CONFIRMED").await?;
    it.clean_audit().await.map(drop)
}
