//! The console, in real Chromium.

mod chromium;

use crate::fixture::{Fixture, patient_saga};
use crate::rig::{Api, App, impatient_saga, saga_path};
use anyhow::Result;
use chromium::{Browser, ENTER, ESCAPE, TAB};
use reqwest::Method;
use sagastream_auditor::{Ending, Workload};
use sagastream_proto::{Envelope, kinds};
use sagastream_stack::Role;
use serde_json::json;

const NO_ERRORS: [String; 0] = [];

/// A number that JavaScript would round.
const AMOUNT: &str = "12345678901234567890.10";

/// Types the rest of the open dialog, sends it, and gives the answer that it shows.
async fn submit(browser: &Browser, keys: &str) -> Result<String> {
    browser.press(&format!("{keys}{ENTER}")).await?;
    browser.reads("dialog .notice:not([data-tone=busy])", "").await
}

/// Like [`submit`], for an action that must be accepted. It closes the dialog.
async fn confirm(browser: &Browser, keys: &str) -> Result<()> {
    let answer = submit(browser, keys).await?;
    // On a slow machine the server may answer before it has seen the action applied.
    assert!(answer.starts_with("Done.") || answer.starts_with("Sent,"), "{answer}");
    browser.press(ESCAPE).await
}

#[tokio::test]
async fn an_operator_finds_a_stuck_order_from_the_overview_reads_why_and_retries_it() -> Result<()> {
    let mut it = Fixture::start_with(|plan| plan.saga = impatient_saga()).await?;
    let api = Api::new(it.shop.url(Role::Processor))?;
    api.until("/participants", |all| all["participants"][1]["consumers"] == 1).await?;
    it.shop.process(Role::Payment).stop().await?;
    let mut orders = Vec::new();
    for order in Workload::new(1).filter(|order| order.should_end == [Ending::Confirmed]).take(2) {
        orders.push(it.place(order).await?);
    }
    let oldest = &orders[0].saga_id;

    let browser = Browser::start(&api.url).await?;
    browser.open("/").await?;
    browser.reads("#attention .count", "2").await?;
    browser.reads("#attention a", "order › charge").await?;
    browser.click("#attention a", "payment has no live consumer").await?;
    browser.reads("#paging", "2 sagas").await?;
    assert_eq!(browser.value("location.search").await?, "?saga=order&step=charge&cause=silence");
    browser.press(&format!("jjkj{ENTER}")).await?;

    browser.reads("h1", oldest).await?;
    let why = browser.reads("#explanation", "payment has no live consumer and a lag of").await?;
    let waiting =
        format!("Parked: waiting for {}payment to answer ChargePayment since", it.shop.plan().prefix);
    assert!(why.starts_with(&waiting), "{why}");
    assert!(why.contains("asked 3 times"), "{why}");
    browser.reads(".step[data-step=reserve] .tab", "applied").await?;
    browser.reads(".step[data-step=charge] .tab", "stuck").await?;
    browser.reads("#entry-3", "after #2").await?;

    browser.click("#entry-1 summary", "").await?;
    browser.click("#actions button", "Retry").await?;
    confirm(&browser, &format!("on-call{TAB}payment is on its way back")).await?;
    browser.reads("#timeline", "on-call retried the saga (payment is on its way back)").await?;

    // The page follows the saga to its end, and leaves the focus and what is open alone.
    browser.click("#entry-2 summary", "").await?;
    it.shop.restart(Role::Payment).await?;
    browser.reads("#explanation", "Ended as").await?;
    browser.reads(".ending .tab", "ended").await?;
    assert_eq!(browser.value("document.activeElement.closest('li').id").await?, "entry-2");
    assert_eq!(browser.value("document.querySelectorAll('#timeline [open]').length").await?, 2);
    assert_eq!(browser.errors().await?, NO_ERRORS);
    Ok(())
}

#[tokio::test]
async fn a_dead_letter_is_replayed_and_every_page_shows_markup_as_text() -> Result<()> {
    const ID: &str = "<img src=x>/&amp; ?#%注";
    let app = App::start(&patient_saga(&[]), 1, &[]).await?;
    let browser = Browser::start(&app.api.url).await?;
    let empty_pages = [
        ("/", "0 sagas"),
        ("/sagas", "No sagas yet"),
        ("/sagas/5001", "Not found."),
        ("/sagas?olderThan=soon", "give a length of time"),
        ("/dead-letters", "No open dead letters"),
        ("/definitions", "ChargePayment"),
        ("/tasks", "12 of 12 running"),
    ];
    for (path, words) in empty_pages {
        browser.open(path).await?;
        browser.reads("main", words).await?;
    }

    // An operation on a saga that has not started is a dead letter.
    let abandon = Envelope {
        message_id: "early".into(),
        kind: kinds::ABANDON_SAGA.into(),
        saga_id: ID.into(),
        author: Some("<b>me</b>".into()),
        reason: Some("too early".into()),
        ..Envelope::default()
    };
    app.topics.send("app.operations", &abandon, &app.name).await?;
    let payload = format!(r#"{{"order": {{}}, "stock": {{}}, "payment": {{"<i>":{AMOUNT}}}}}"#);
    let start = app.api.request(Method::POST, "/sagas").header("content-type", "application/json");
    app.api.send(start.body(format!(r#"{{"sagaId": {}, "payload": {payload}}}"#, json!(ID)))).await?;
    let shows_as_text = async |selector| {
        browser.reads(selector, ID).await?;
        assert_eq!(
            browser.value("document.querySelector('main img, #found img, main b')").await?,
            json!(null)
        );
        anyhow::Ok(())
    };

    browser.open("/sagas").await?;
    shows_as_text("#sagas a").await?;
    browser.click("[name=attention]", "").await?;
    browser.reads("main", "No saga matches").await?;
    assert_eq!(browser.value("location.search").await?, "?attention=true");
    browser.back().await?;
    browser.reads("#paging", "1 saga").await?;
    browser.press("/<img").await?;
    shows_as_text("#found a").await?;
    browser.click("#found a", ID).await?;
    shows_as_text("h1").await?;
    browser.reads("#payloads pre", &format!("{{\n  \"<i>\": {AMOUNT}\n}}")).await?;
    browser.reads("#letters-note", "It has 1 open dead letter").await?;

    browser.open("/").await?;
    browser.click("#attention a", "Dead letters").await?;
    shows_as_text("#letters").await?;
    browser.press(&format!("j{ENTER}")).await?;
    browser.reads("#explanation", "never started").await?;
    shows_as_text("#message").await?;
    browser.click("#actions button", "Replay").await?;
    confirm(&browser, &format!("on-call{TAB}it has started now")).await?;
    browser.reads("#explanation", "Replayed by on-call").await?;
    browser.click("#facts a", ID).await?;
    browser.reads("#timeline", "<b>me</b> abandoned the saga (too early)").await?;
    shows_as_text("h1").await?;
    assert_eq!(app.api.get(&saga_path(ID)).await?["status"], "abandoned");

    // A page says so when what it shows is out of date.
    drop(app);
    browser.reads("#trouble", "The instance does not answer").await?;
    assert_eq!(browser.errors().await?, NO_ERRORS);
    Ok(())
}

#[tokio::test]
async fn each_action_reaches_the_saga_and_a_refusal_is_shown_with_its_cause() -> Result<()> {
    let approval = r#"saga = "order"
        [[step]]
        name = "approve"
        state = "AWAITING_APPROVAL"
        wait = { event = "Approved", timeout = "1d" }"#;
    let app = App::start(&patient_saga(&[(r#"saga = "order""#, approval)]), 1, &[]).await?;
    for id in ["first", "second"] {
        app.start_order(id).await?;
    }
    let browser = Browser::start(&app.api.url).await?;
    browser.open("/sagas?order=oldest&limit=1").await?;
    browser.reads("#paging", "1 of 2 sagas").await?;
    browser.click("#paging a", "Next page").await?;
    browser.click("#sagas a", "second").await?;

    browser.click("#actions button", "Send Approved").await?;
    let refusal = submit(&browser, &format!("{{{TAB}on-call{TAB}by phone")).await?;
    assert!(refusal.starts_with("Refused: the payload is not JSON"), "{refusal}");
    browser.click("dialog textarea", "").await?;
    confirm(&browser, &format!("}}{TAB}{TAB}")).await?;
    browser.reads("#timeline", "Approved came").await?;

    // From here on, the dialogs remember the name.
    browser.click("#actions button", "Resolve reserve").await?;
    confirm(&browser, &format!(" {TAB}{{\"held\":{AMOUNT}}}{TAB}{TAB}counted the shelf")).await?;
    browser.reads("#timeline", "on-call resolved reserve as applied (counted the shelf)").await?;
    browser.click("#actions button", "Abandon").await?;
    confirm(&browser, "payment is gone").await?;
    browser.reads("#status", "Abandoned").await?;
    browser.click("#actions button", "Undo reserve").await?;
    confirm(&browser, "put it back").await?;
    app.command("inventory", "second", "ReleaseStock").await?;

    // Someone else ends the saga while the dialog is open.
    browser.press(&format!("/first{ENTER}")).await?;
    browser.reads("h1", "first").await?;
    browser.click("#actions button", "Cancel saga").await?;
    app.api.post("/sagas/first/abandon", json!({"author": "another", "reason": "sooner"})).await?;
    browser.reads("#status", "Abandoned").await?;
    let refusal = submit(&browser, "no longer wanted").await?;
    assert!(refusal.starts_with("Refused:") && refusal.contains("abandoned"), "{refusal}");
    assert_eq!(browser.errors().await?, NO_ERRORS);
    Ok(())
}
