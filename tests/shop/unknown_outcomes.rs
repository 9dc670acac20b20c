//! Charges whose outcome the saga doesn't learn in time.

use crate::fixture::states;
use crate::stage::{Stage, order_saga};
use anyhow::Result;
use sagastream_auditor::Ending::{Cancelled, Confirmed};
use sagastream_auditor::{GOOD_CARD, LATE_CARD};
use sagastream_proto::kinds::CANCEL_SAGA;
use sagastream_stack::Role;
use serde_json::json;

#[tokio::test]
async fn a_payment_that_times_out_is_never_taken_for_a_failure() -> Result<()> {
    let mut stage = Stage::start(order_saga(&[(r#""10m" # charge"#, r#""1s""#)])).await?;
    tokio::try_join!(
        an_order_whose_success_is_lost_confirms_with_one_charge(&stage),
        a_charge_that_is_lost_is_blocked_before_the_stock_is_released(&stage),
        a_capture_after_the_order_is_cancelled_is_refunded_once(&stage),
    )?;
    orders_outlast_an_outage_of_payment_and_confirm(&mut stage).await?;

    let audit = stage.clean_audit().await?;
    assert_eq!((audit.ended(Confirmed), audit.net_charged, audit.refunds), (4, 4_000, 1));
    Ok(())
}

async fn an_order_whose_success_is_lost_confirms_with_one_charge(stage: &Stage) -> Result<()> {
    let story = stage.place(GOOD_CARD, &[Confirmed], &["PaymentCaptured", "QueryPayment"]).await?;
    story.wait_until_sent("PaymentCaptured", 1).await?;
    story.lose_held();
    story.hold(&[]);

    story.reaches("CONFIRMED").await?;
    assert!(!story.sent("QueryPayment").is_empty());
    assert_eq!((story.sent("ChargePayment").len(), story.ledger()?), (1, vec!["charge".into()]));
    Ok(())
}

async fn a_charge_that_is_lost_is_blocked_before_the_stock_is_released(stage: &Stage) -> Result<()> {
    let story = stage.place(GOOD_CARD, &[Cancelled], &["ChargePayment", "PaymentCancelled"]).await?;
    // A second block shows that a whole deadline has passed without the confirmation.
    story.wait_until_sent("CancelPayment", 2).await?;
    assert!(!story.sent("NotFound").is_empty() && story.sent("ReleaseStock").is_empty());
    assert_eq!(story.stock().await?, [0, 1, 0]);

    story.hold(&["ChargePayment"]);
    story.reaches("CANCELLED").await?;
    assert_eq!(story.stock().await?, [1, 0, 0]);

    // Had it only been late, it would have charged nothing.
    story.hold(&[]);
    story.wait_until_sent("PaymentFailed", 1).await?;
    assert_eq!(story.ledger()?, [""; 0]);
    Ok(())
}

async fn a_capture_after_the_order_is_cancelled_is_refunded_once(stage: &Stage) -> Result<()> {
    let story = stage.place(LATE_CARD, &[Cancelled], &[]).await?;
    story.wait_until_sent("StillWorking", 1).await?;
    story.wait("the call", async || Ok(story.ledger()?.pop())).await?;
    story.request(CANCEL_SAGA).await?;
    assert_eq!(story.end().await?["status"], "CANCELLED");
    assert_eq!(story.ledger()?, ["pending"]);

    let shop = &stage.it.shop;
    let key = format!("{}/{}/charge", shop.plan().app(), story.order.saga_id);
    shop.post(Role::GatewaySimulator, "/captures", &json!({ "key": key })).await?;
    story.wait_until_sent("PaymentRefunded", 1).await?;
    let at_rest = async || Ok(Some(story.saga().await?).filter(|saga| saga["waitingFor"] == json!([])));
    let saga = story.wait("the refund's confirmation", at_rest).await?;

    assert_eq!((states(&saga).last(), &saga["status"]), (Some(&"CANCELLED"), &json!("compensated")));
    assert_eq!(story.ledger()?, ["pending", "charge", "refund"]);
    assert_eq!(story.events()?, ["OrderCancelled"]);
    Ok(())
}

async fn orders_outlast_an_outage_of_payment_and_confirm(stage: &mut Stage) -> Result<()> {
    stage.it.shop.process(Role::Payment).stop().await?;
    let mut orders = Vec::new();
    for _ in 0..3 {
        orders.push(stage.place(GOOD_CARD, &[Confirmed], &[]).await?.order);
    }
    for order in &orders {
        let story = stage.story(order.clone());
        story.wait_until_sent("QueryPayment", 2).await?;
        assert_eq!(story.saga().await?["status"], "running");
    }

    stage.it.shop.restart(Role::Payment).await?;
    for story in orders.into_iter().map(|order| stage.story(order)) {
        assert_eq!(states(&story.reaches("CONFIRMED").await?), ["PENDING", "STOCK_RESERVED", "CONFIRMED"]);
    }
    Ok(())
}
