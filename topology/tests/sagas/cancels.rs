//! A cancel in each state, twice, and before the start.

use crate::cast::*;
use sagastream_topology::Status::{Compensated, Completed, Running};

#[test]
fn a_cancel_before_the_pivot_compensates_and_another_changes_nothing() {
    let order = an_order();
    order
        .deliver(&order.request("CancelSaga").with_reason("too dear"))
        .sends(&["ReserveStock", "ReleaseStock"]);
    order.cancel().sends(&[]).reply("StockReleased").cancel().sends(&["OrderCancelled"]);
    assert_eq!(order.last().envelope.reason.unwrap(), "cancelled: too dear");
}

#[test]
fn a_cancel_during_the_charge_releases_stock_only_once_the_charge_is_blocked() {
    for seconds in [0, 30, DAY] {
        let order = charging();
        order.after(seconds).cancel().cancel().is(Running, "STOCK_RESERVED");
        assert_eq!(order.last().envelope.kind, "CancelPayment");
        assert_eq!(order.reply("PaymentCancelled").last().envelope.kind, "ReleaseStock");
    }
}

#[test]
fn a_cancel_that_loses_to_the_charge_is_refused() {
    let order = charging();
    order.cancel().cancel().reply("PaymentCaptured").sends(&[
        "CancelPayment",
        "CancelRefused",
        "OrderConfirmed",
    ]);
    assert!(order.latest("CancelRefused").envelope.reason.unwrap().contains("`charge` is applied"));
}

#[test]
fn each_cancel_past_the_pivot_is_refused_once() {
    let order = fulfilling();
    let cancel = order.request("CancelSaga");
    let first = order.deliver(&cancel).deliver(&cancel).sends(&["CancelRefused"]).last();
    order.reply("ShipmentBooked").reply("PointsAwarded").cancel().sends(&["OrderConfirmed", "CancelRefused"]);
    assert_ne!(order.is(Completed, "CONFIRMED").last().envelope.message_id, first.envelope.message_id);
}

#[test]
fn a_cancel_that_overtakes_its_start_ends_the_saga_with_no_command() {
    let order = unstarted(ORDER);
    assert_eq!(order.cancel().cancel().after(DAY).describe().history.len(), 1);
    order.start(&order_payload()).sends(&["OrderCancelled"]).is(Compensated, "CANCELLED");
    assert_eq!(unstarted(ORDER).cancel().after(7 * DAY).saga(), None);
}
