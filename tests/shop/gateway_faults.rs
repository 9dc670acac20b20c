//! The gateway simulator's faults, switched as the page switches them.

use crate::customer::Mall;
use anyhow::Result;
use reqwest::Method;
use sagastream_auditor::Ending::{Cancelled, Confirmed};
use sagastream_auditor::{GOOD_CARD, connect};
use sagastream_stack::{Role, wait_for};
use serde_json::{Value, json};

pub(crate) async fn all(mall: &Mall) -> Result<()> {
    a_slow_call_holds_up_no_other_order(mall).await?;
    each_switch_leaves_an_order_paid_once_or_not_at_all(mall).await
}

async fn switch(mall: &Mall, faults: Value) -> Result<()> {
    mall.it.shop.put(Role::Orders, "/page/faults", &faults).await
}

async fn a_slow_call_holds_up_no_other_order(mall: &Mall) -> Result<()> {
    let slow = mall.buy("order", "tok_slow", &[Cancelled]).await?;
    slow.saga_has("/state", "STOCK_RESERVED").await?;
    mall.buy("order", GOOD_CARD, &[Confirmed]).await?.ends().await?;
    assert_eq!((slow.ledger()?, slow.cancel().await?), (vec![], 202));
    slow.ends().await?;
    assert_eq!(slow.ledger()?, ["void"]);
    Ok(())
}

async fn each_switch_leaves_an_order_paid_once_or_not_at_all(mall: &Mall) -> Result<()> {
    assert_eq!(mall.send(Method::PUT, Role::Orders, "/page/faults", json!({ "slow": true })).await?, 400);
    switch(mall, json!({ "decline": true })).await?;
    mall.buy("order", GOOD_CARD, &[Cancelled]).await?.ends().await?;

    switch(mall, json!({ "timeOut": true })).await?;
    let unanswered = mall.buy("order", GOOD_CARD, &[Confirmed]).await?;
    unanswered.ledger_becomes(&["charge"]).await?;

    switch(mall, json!({ "captureLate": true })).await?;
    let late = mall.buy("order", GOOD_CARD, &[Cancelled]).await?;
    late.ledger_becomes(&["pending"]).await?;
    assert_eq!(late.cancel().await?, 202);
    late.ends().await?;

    switch(mall, json!({ "down": true })).await?;
    assert_eq!(mall.send(Method::GET, Role::GatewaySimulator, "/charges?key=k", Value::Null).await?, 503);
    let delayed = mall.buy("order", GOOD_CARD, &[Confirmed]).await?;
    delayed.saga_has("/state", "STOCK_RESERVED").await?;

    switch(mall, json!({})).await?;
    tokio::try_join!(
        unanswered.ends(),
        delayed.ends(),
        late.ledger_becomes(&["pending", "charge", "refund"])
    )?;
    every_late_charge_is_refunded(mall).await
}

/// Turning `captureLate` off captures the other stories' late charges too.
async fn every_late_charge_is_refunded(mall: &Mall) -> Result<()> {
    let access = mall.it.shop.access();
    let late = std::fs::read_to_string(&access.ledger)?.matches(r#""kind":"pending""#).count();
    let payments = connect(&access.payment_database).await?;
    let refunded = async || {
        let refunds = payments.query("SELECT FROM payments WHERE state = 'refunded'", &[]).await?;
        Ok((refunds.len() == late).then_some(()))
    };
    wait_for("the refunds of the late charges", refunded).await
}
