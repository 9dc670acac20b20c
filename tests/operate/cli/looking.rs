//! The verbs that change nothing.

use super::{Cli, assert_says};
use crate::fixture::{Fixture, patient_saga};
use crate::rig::{App, impatient_saga};
use anyhow::Result;
use nix::sys::signal::Signal;
use sagastream_stack::Role;
use serde_json::json;

#[tokio::test]
async fn describe_status_and_doctor_tell_why_an_order_is_stuck_behind_a_stopped_payment() -> Result<()> {
    let mut fixture = Fixture::start_adjusted(|plan| plan.saga = impatient_saga(), |_, _| {}).await?;
    let url = fixture.shop.url(Role::Processor);
    let (cli, prefix) = (Cli(&url), fixture.shop.plan().prefix.clone());
    let unprefixed = |text: &str| text.replace(&prefix, "");
    assert_eq!(cli.until("doctor", "All is well.").await?.code, 0);

    fixture.shop.process(Role::Payment).stop().await?;
    let payload = json!({
        "order": {"orderId": 5001},
        "stock": {"orderId": 5001, "items": [{"sku": "SKU-100", "qty": 1}]},
        "payment": {"orderId": 5001, "amount": 100, "currency": "VND"},
    });
    cli.expect(8, &format!("start order --id order-5001 --payload {payload} --wait")).await?;

    let described = cli.until("describe order-5001", "payment has no live consumer and a lag of 4.").await?;
    let opening =
        "order-5001 is parked (STOCK_RESERVED)\n  Parked: waiting for payment to answer ChargePayment";
    assert!(unprefixed(&described.out).starts_with(opening), "{}", described.out);
    let remedy = "sagastream retry order-5001 --reason";
    assert_says(
        &unprefixed(&described.text()),
        &["asked 3 times", "reserve inventory applied", "charge payment stuck", remedy],
    );

    let status = cli.until("status", "--step charge --cause silence").await?;
    assert!(status.out.starts_with("Needs a person\n  1  order in STOCK_RESERVED"), "{}", status.out);
    assert_says(&cli.expect(0, "list --step charge --cause silence").await?, &["order-5001 order parked"]);
    let failures =
        ["FAIL participant payment has no live consumer", "Start payment", "FAIL sagas", "ok tasks"];
    assert_says(&unprefixed(&cli.expect(10, "doctor").await?), &failures);

    let history = cli.expect(0, "history order-5001").await?;
    let reserved = history.lines().find(|line| line.contains("inventory answered StockReserved"));
    assert!(reserved.is_some_and(|line| line.trim().starts_with("2 ← 1")), "{history}");
    Ok(())
}

#[tokio::test]
async fn lists_are_paged_across_instances_and_say_so_when_one_is_missing() -> Result<()> {
    let mut app = App::start(&patient_saga(&[]), 2, &[]).await?;
    let cli = Cli(&app.api.url);
    for number in 0..7 {
        app.start_order(&format!("order-{number}")).await?;
    }
    cli.until("count --status running", "7 sagas").await?;

    let first = cli.json("list --oldest --limit 4").await?;
    let cursor = first["nextCursor"].as_str().unwrap();
    let rest = cli.json(&format!("list --oldest --all --cursor {cursor}")).await?;
    let rows = [&first, &rest].into_iter().flat_map(|page| page["sagas"].as_array().unwrap());
    let ids: Vec<_> = rows.map(|row| row["sagaId"].as_str().unwrap()).collect();
    assert_eq!(ids, Vec::from_iter((0..7).map(|number| format!("order-{number}"))));
    assert_says(
        &cli.expect(0, "list --limit 4").await?,
        &["order-6 order running PENDING", "There are more"],
    );
    assert_says(&cli.expect(0, "definitions").await?, &["current 7 7 reserve, charge"]);
    assert_says(&cli.expect(0, "tasks").await?, &[&format!("{} yes 6", app.instances[1].api.url)]);
    cli.until("doctor", "The 2 instances reach each other.").await?;

    // Killed, it keeps its tasks until its session has expired.
    app.instances[1].process.signal(Signal::SIGKILL);
    let counted = cli.until("count", "this answer is partial: it lacks tasks").await?;
    assert!(counted.code == 5 && counted.out.starts_with("At least"), "{counted:#?}");
    Ok(())
}
