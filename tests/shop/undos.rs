//! Undos that overtake their step, or keep failing, and what an operator can do about those.

use crate::stage::{Stage, Story, order_saga};
use anyhow::Result;
use rdkafka::Message;
use sagastream_auditor::Ending::Cancelled;
use sagastream_auditor::{GOOD_CARD, connect};
use sagastream_proto::Envelope;
use sagastream_proto::kinds::{ABANDON_SAGA, RESOLVE_STEP, RETRY_SAGA};
use std::time::Duration;

#[tokio::test]
async fn an_undo_leaves_no_stock_held_or_parks_in_front_of_an_operator() -> Result<()> {
    let impatient =
        [(r#""10m" # reserve"#, "\"1s\"\nattempts = 3"), (r#""10m" } # release"#, r#""500ms" }"#)];
    let mut stage = Stage::start(order_saga(&impatient)).await?;
    let (_, _, _, abandoned) = tokio::try_join!(
        a_release_that_comes_before_its_reservation_leaves_no_stock_held(&stage),
        an_undo_that_keeps_failing_backs_off_parks_and_ends_after_a_retry(&stage),
        an_undo_that_was_made_by_hand_is_settled_at_its_participant(&stage),
        an_abandoned_order_says_so(&stage),
    )?;

    // What was left standing is put right by hand, and nothing else is wrong.
    release_by_hand(&stage, &abandoned).await?;
    let cancel = format!("UPDATE orders SET status = 'CANCELLED' WHERE id = {}", abandoned.order.order_id);
    connect(&stage.it.shop.access().orders_database).await?.batch_execute(&cancel).await?;
    assert_eq!(stage.clean_audit().await?.ended(Cancelled), 4);
    Ok(())
}

async fn a_release_that_comes_before_its_reservation_leaves_no_stock_held(stage: &Stage) -> Result<()> {
    let story = stage.place(GOOD_CARD, &[Cancelled], &["ReserveStock"]).await?;
    story.reaches("CANCELLED").await?;
    story.hold(&[]);
    story.wait_until_sent("StockRejected", 1).await?;
    assert_eq!(story.stock().await?, [1, 0, 0]);
    assert!(story.sent("StockReserved").is_empty() && story.sent("ChargePayment").is_empty());
    Ok(())
}

async fn an_undo_that_keeps_failing_backs_off_parks_and_ends_after_a_retry(stage: &Stage) -> Result<()> {
    let story = parked(stage).await?;
    let times: Vec<_> = story.sent("ReleaseStock").iter().flat_map(|undo| undo.occurred_at).collect();
    let [first, second, third] = times[..] else { panic!("the undo was sent at {times:?}") };
    assert!(
        second.since(first) >= Duration::from_millis(500) && third.since(second) >= Duration::from_secs(1)
    );

    mend(stage, &story).await?;
    story.operate(RETRY_SAGA, Envelope::default()).await?;
    let history = story.reaches("CANCELLED").await?["history"].to_string();
    assert!(history.contains("on-call") && history.contains("it was stuck"), "{history}");
    assert_eq!(story.stock().await?, [1, 0, 0]);
    Ok(())
}

async fn an_undo_that_was_made_by_hand_is_settled_at_its_participant(stage: &Stage) -> Result<()> {
    let story = parked(stage).await?;
    release_by_hand(stage, &story).await?;
    let undone = Envelope { step: Some("reserve".into()), applied: Some(false), ..Envelope::default() };
    story.operate(RESOLVE_STEP, undone).await?;

    assert_eq!(story.end().await?["status"], "CANCELLED");
    story.wait_until_sent("StockReleased", 1).await?;
    let inventory = connect(&stage.it.shop.access().inventory_database).await?;
    let sql = "SELECT state FROM sagastream.steps WHERE saga_id = $1";
    assert_eq!(inventory.query_one(sql, &[&story.order.saga_id]).await?.get::<_, &str>(0), "undone");
    Ok(())
}

async fn an_abandoned_order_says_so(stage: &Stage) -> Result<Story<'_>> {
    let story = parked(stage).await?;
    story.operate(ABANDON_SAGA, Envelope::default()).await?;
    let order = story.end().await?;
    assert_eq!(order["status"], "ABANDONED");
    assert!(order["reason"].is_string() && order["endedAt"].is_string(), "{order}");
    assert_eq!(story.stock().await?, [0, 1, 0]);
    Ok(story)
}

/// An order whose reservation is made but never reported, and whose release the database refuses.
async fn parked(stage: &Stage) -> Result<Story<'_>> {
    let story = stage.place(GOOD_CARD, &[Cancelled], &["StockReserved", "ReleaseStock"]).await?;
    let id = story.order.order_id;
    let jam = format!("ADD CONSTRAINT jam_{id} CHECK (order_id <> {id} OR state = 'held')");
    in_inventory(stage, &format!("ALTER TABLE reservations {jam}")).await?;
    story.hold(&["StockReserved"]);

    assert!(story.reaches("parked").await?["problem"].is_string());
    let buried = async || {
        let letters = stage.it.topics.records("inventory.dlt")?;
        let own = letters.iter().filter(|letter| letter.key() == Some(story.order.saga_id.as_bytes()));
        Ok((own.count() >= 3).then_some(()))
    };
    story.wait("a dead letter for each undo", buried).await?;
    assert_eq!(story.stock().await?, [0, 1, 0]);
    Ok(story)
}

async fn mend(stage: &Stage, story: &Story<'_>) -> Result<()> {
    in_inventory(stage, &format!("ALTER TABLE reservations DROP CONSTRAINT jam_{}", story.order.order_id))
        .await
}

async fn release_by_hand(stage: &Stage, story: &Story<'_>) -> Result<()> {
    mend(stage, story).await?;
    let (id, sku) = (story.order.order_id, &story.order.order.items[0].sku);
    let sql = format!(
        "UPDATE reservations SET state = 'released' WHERE order_id = {id};
         UPDATE stock SET on_hand = 1, held = 0 WHERE sku = '{sku}'"
    );
    in_inventory(stage, &sql).await
}

async fn in_inventory(stage: &Stage, sql: &str) -> Result<()> {
    Ok(connect(&stage.it.shop.access().inventory_database).await?.batch_execute(sql).await?)
}
