//! A definition that changes while sagas are under way.

use crate::fixture::states;
use crate::stage::{Stage, order_saga};
use anyhow::Result;
use sagastream_auditor::Ending::{Cancelled, Confirmed};
use sagastream_auditor::{DECLINED_CARD, GOOD_CARD};
use sagastream_stack::Role;

/// `step`, after a new one that waits for `event`.
fn after_a_wait(state: &str, event: &str, step: &str) -> String {
    let wait = format!(r#"wait = {{ event = "{event}", timeout = "10m" }}"#);
    format!("name = \"{}\"\nstate = \"{state}\"\n{wait}\n\n[[step]]\nname = \"{step}\"", state.to_lowercase())
}

#[tokio::test]
async fn sagas_finish_on_their_own_version_when_a_step_is_gained_lost_and_renamed() -> Result<()> {
    let (reserve, charge) = (r#"name = "reserve""#, r#"name = "charge""#);
    let old = order_saga(&[(charge, &after_a_wait("APPROVING", "Approved", "charge"))]);
    // It also speaks to payment directly, so only the old version reads the courier's topic.
    let new = order_saga(&[
        (reserve, &after_a_wait("SCREENING", "Screened", "reserve")),
        (charge, r#"name = "pay""#),
        ("far-payment", "payment"),
    ]);

    let mut stage = Stage::start(old).await?;
    let wait_at = async |state, card, ending, held| {
        let story = stage.place(card, ending, held).await?;
        story.reaches(if state == "PENDING" { state } else { "APPROVING" }).await?;
        if !["PENDING", "APPROVING"].contains(&state) {
            story.request("Approved").await?;
        }
        anyhow::Ok((story.reaches(state).await?, story.order))
    };
    let waiting: [_; 5] = tokio::try_join!(
        wait_at("PENDING", GOOD_CARD, &[Confirmed][..], &["ReserveStock"][..]),
        wait_at("APPROVING", GOOD_CARD, &[Confirmed], &[]),
        wait_at("STOCK_RESERVED", GOOD_CARD, &[Confirmed], &["ChargePayment"]),
        wait_at("STOCK_RESERVED", GOOD_CARD, &[Confirmed], &["PaymentCaptured"]),
        wait_at("RELEASING_STOCK", DECLINED_CARD, &[Cancelled], &["ReleaseStock"]),
    )?
    .into();

    // The new instance has neither the old file nor the old state.
    stage.it.shop.process(Role::Processor).kill();
    std::fs::remove_dir_all(stage.it.shop.state_dir())?;
    stage.it.shop.redefine(&new).await?;

    let newcomer = stage.place(GOOD_CARD, &[Confirmed], &["PaymentCaptured"]).await?;
    newcomer.reaches("SCREENING").await?;
    newcomer.request("Screened").await?;
    let newest = newcomer.reaches("CONFIRMED").await?;
    assert_eq!(states(&newest), ["SCREENING", "PENDING", "STOCK_RESERVED", "CONFIRMED"]);

    for (before, order) in waiting {
        let story = stage.story(order);
        assert_eq!(story.saga().await?["state"], before["state"]);
        story.hold(&[]);
        if before["state"] == "PENDING" || before["state"] == "APPROVING" {
            story.reaches("APPROVING").await?;
            story.request("Approved").await?;
        }
        let after = story.reaches(story.order.order.should_end[0].status()).await?;
        assert_eq!(states(&after)[..3], ["PENDING", "APPROVING", "STOCK_RESERVED"]);
        assert!(after["version"] == before["version"] && after["version"] != newest["version"]);
        let keys: Vec<_> =
            story.sent("ChargePayment").into_iter().flat_map(|it| it.idempotency_key).collect();
        assert_eq!(keys, [format!("{}/charge", story.order.saga_id)]);
    }
    let ledger = std::fs::read_to_string(stage.it.shop.access().ledger)?;
    assert!(ledger.contains(&format!("{}/pay", newcomer.order.saga_id)), "{ledger}");
    assert_eq!(stage.clean_audit().await?.ended(Confirmed), 5);
    Ok(())
}
