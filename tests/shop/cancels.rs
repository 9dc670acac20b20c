//! A cancel in each of an order's states. Each is sent twice.

use crate::stage::{Stage, Story, order_saga};
use anyhow::Result;
use sagastream_auditor::Ending::{self, Cancelled, Confirmed, Rejected};
use sagastream_auditor::{DECLINED_CARD, GOOD_CARD};
use sagastream_proto::Envelope;
use sagastream_proto::kinds::{CANCEL_REFUSED, CANCEL_SAGA};

#[tokio::test]
async fn a_cancel_in_any_state_leaves_the_order_either_undone_or_confirmed() -> Result<()> {
    let mut stage = Stage::start(order_saga(&[])).await?;
    a_cancel_before_the_start_sends_no_command(&stage).await?;
    tokio::try_join!(
        a_cancel_while_stock_is_reserved_releases_it(&stage, "ReserveStock", "StockRejected"),
        a_cancel_while_stock_is_reserved_releases_it(&stage, "StockReserved", "StockReserved"),
        a_cancel_that_overtakes_the_charge_blocks_it(&stage),
        a_cancel_that_the_charge_overtakes_is_refused(&stage),
        a_cancel_does_not_disturb_a_compensation(&stage),
        a_cancel_after_the_end_changes_nothing(&stage, GOOD_CARD, &[Confirmed]),
        a_cancel_after_the_end_changes_nothing(&stage, GOOD_CARD, &[Rejected]),
        a_cancel_after_the_end_changes_nothing(&stage, DECLINED_CARD, &[Cancelled]),
    )?;

    let audit = stage.clean_audit().await?;
    assert_eq!(Ending::ALL.map(|ending| audit.ended(ending)), [2, 1, 6]);
    assert_eq!((audit.net_charged, audit.refunds), (2_000, 0));
    assert!(stage.it.topics.records("orders.dlt")?.is_empty());
    let commands = stage.it.topics.messages("far-inventory.commands")?;
    assert!(commands.iter().all(|command| command.saga_id != FIRST_SAGA));
    Ok(())
}

const FIRST_SAGA: &str = "order-1";

async fn cancel_twice(story: &Story<'_>) -> Result<()> {
    tokio::try_join!(story.request(CANCEL_SAGA), story.request(CANCEL_SAGA)).map(drop)
}

async fn a_cancel_before_the_start_sends_no_command(stage: &Stage) -> Result<()> {
    let cancel = || stage.it.tell("requests", FIRST_SAGA, CANCEL_SAGA, Envelope::default());
    tokio::try_join!(cancel(), cancel())?;
    let story = stage.place(GOOD_CARD, &[Cancelled], &[]).await?;
    assert_eq!(story.order.saga_id, FIRST_SAGA);
    assert_eq!(story.end().await?["status"], "CANCELLED");
    assert_eq!(story.events()?, ["OrderCancelled"]);
    Ok(())
}

/// The message `held` is late, and `answer` is what inventory says to the reservation.
async fn a_cancel_while_stock_is_reserved_releases_it(
    stage: &Stage,
    held: &'static str,
    answer: &str,
) -> Result<()> {
    let story = stage.place(GOOD_CARD, &[Cancelled], &[held]).await?;
    story.wait_until_sent(held, 1).await?;
    cancel_twice(&story).await?;
    story.reaches("CANCELLED").await?;
    story.hold(&[]);
    story.wait_until_sent(answer, 1).await?;
    assert_eq!((story.stock().await?, story.sent("ChargePayment").len()), ([1, 0, 0], 0));
    Ok(())
}

async fn a_cancel_that_overtakes_the_charge_blocks_it(stage: &Stage) -> Result<()> {
    let story = stage.place(GOOD_CARD, &[Cancelled], &["ChargePayment", "PaymentCancelled"]).await?;
    story.reaches("STOCK_RESERVED").await?;
    cancel_twice(&story).await?;
    story.wait_until_sent("PaymentCancelled", 1).await?;
    assert_eq!((story.sent("CancelPayment").len(), story.sent("ReleaseStock").len()), (1, 0));

    story.hold(&[]);
    story.reaches("CANCELLED").await?;
    story.wait_until_sent("PaymentFailed", 1).await?;
    assert_eq!(story.ledger()?, [""; 0]);
    Ok(())
}

async fn a_cancel_that_the_charge_overtakes_is_refused(stage: &Stage) -> Result<()> {
    let story = stage.place(GOOD_CARD, &[Confirmed], &["PaymentCaptured"]).await?;
    story.wait_until_sent("PaymentCaptured", 1).await?;
    story.lose_held();
    cancel_twice(&story).await?;
    story.hold(&[]);

    assert_eq!(story.end().await?["status"], "CONFIRMED");
    refusal(&story).await
}

/// A transaction's records can show a moment after its offsets do.
async fn refusal(story: &Story<'_>) -> Result<()> {
    story
        .wait(CANCEL_REFUSED, async || Ok(story.events()?.contains(&CANCEL_REFUSED.into()).then_some(())))
        .await
}

async fn a_cancel_does_not_disturb_a_compensation(stage: &Stage) -> Result<()> {
    let story = stage.place(DECLINED_CARD, &[Cancelled], &["ReleaseStock"]).await?;
    story.reaches("RELEASING_STOCK").await?;
    cancel_twice(&story).await?;
    assert_eq!(story.saga().await?["state"], "RELEASING_STOCK");

    story.hold(&[]);
    story.end().await?;
    assert_eq!((story.sent("ReleaseStock").len(), story.events()?), (1, vec!["OrderCancelled".into()]));
    Ok(())
}

async fn a_cancel_after_the_end_changes_nothing(
    stage: &Stage,
    card: &'static str,
    ending: &'static [Ending],
) -> Result<()> {
    let story = stage.place(card, ending, &[]).await?;
    story.end().await?;
    cancel_twice(&story).await?;
    if ending == [Confirmed] {
        refusal(&story).await?;
    }

    assert_eq!(story.saga().await?["state"], ending[0].status());
    let later_events = story.events()?.split_off(1);
    assert!(later_events.iter().all(|event| event == CANCEL_REFUSED), "{later_events:?}");
    assert_eq!(later_events.is_empty(), ending != [Confirmed]);
    Ok(())
}
