//! Retry, resolve and abandon.

use crate::cast::*;
use sagastream_proto::Intent;
use sagastream_topology::Status::{Abandoned, Compensated, Compensating, Completed, Parked};

#[test]
fn a_parked_undo_ends_after_a_retry() {
    let order = charging();
    order
        .reply("PaymentFailed")
        .after(DAY)
        .is(Parked, "RELEASING_STOCK")
        .retry()
        .is(Compensating, "RELEASING_STOCK");
    order.notes("operator retried the saga (a test); sent ReleaseStock to inventory");
    order.reply("StockReleased").is(Compensated, "CANCELLED");
}

#[test]
fn a_refused_retriable_step_parks_and_is_retried_under_a_fresh_key() {
    let order = fulfilling();
    let refusal = order.answer("ShipmentRefused");
    order.deliver(&refusal).reply("PointsAwarded").is(Parked, "FULFILLING").retry().sends(&["BookShipment"]);
    assert_eq!(order.last().envelope.idempotency_key.unwrap(), "saga-1/ship#2");
    order.deliver(&refusal).reply("ShipmentBooked").is(Completed, "CONFIRMED");
}

#[test]
fn a_resolved_step_is_settled_with_its_participant_while_the_saga_goes_on() {
    for (applied, next) in [(true, "OrderConfirmed"), (false, "ReleaseStock")] {
        let order = charging();
        order.reply("Expired").resolve("charge", applied).sends(&["ChargePayment", next]);
        let settle = order.latest("ChargePayment").envelope;
        assert_eq!((settle.intent, settle.applied), (Some(Intent::Settle), Some(applied)));
    }
}

#[test]
fn an_old_success_does_not_overrule_an_operator() {
    let order = fulfilling();
    let awarded = order.answer("PointsAwarded");
    order.reply("ShipmentBooked").resolve("reward", false).reply("PointsRefused");
    order.deliver(&awarded).is(Parked, "FULFILLING");
}

#[test]
fn an_abandoned_saga_is_kept_until_each_effect_is_undone_or_accepted() {
    let order = charging();
    order.abandon().sends(&["OrderAbandoned"]).after(99 * DAY).is(Abandoned, "ABANDONED");
    assert!(order.last().envelope.reason.unwrap().ends_with("left standing: reserve, charge (in doubt)"));
    order.resolve("charge", false).reply("PaymentRefunded").after(99 * DAY);
    order.deliver(&order.operation("RetrySaga").with(|retry| retry.step = Some("reserve".into())));
    assert_eq!(order.reply("StockReleased").after(7 * DAY).saga(), None);
}

#[test]
fn an_operation_that_is_incomplete_or_has_nothing_to_do_is_rejected() {
    let order = an_order();
    order.reply("StockRejected");
    let resolve = order.operation("ResolveStep").with(|resolve| resolve.applied = Some(true));
    for (operation, message) in [
        (order.operation("AbandonSaga").with(|operation| operation.author = None), "needs `author`"),
        (order.operation("AbandonSaga").with_reason(" "), "needs `reason`"),
        (order.operation("AbandonSaga"), "has ended"),
        (order.operation("RetrySaga"), "nothing to retry"),
        (resolve.clone().with(|resolve| resolve.step = Some("pay".into())), "reserve, charge"),
        (resolve.with(|resolve| resolve.step = Some("charge".into())), "cannot be resolved"),
    ] {
        let rejection = order.try_deliver(&operation).unwrap_err().to_string();
        assert!(rejection.contains(message), "{rejection}");
    }
}
