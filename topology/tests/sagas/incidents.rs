//! Late successes, and applied steps that are reported undone.

use crate::cast::*;
use sagastream_topology::Status::{Compensated, Completed, Parked};
use sagastream_topology::{Conversation, Message, Tally};

fn cancelled(text: &str) -> Conversation {
    let order = driver(text).start("saga-1", &order_payload());
    order.reply("StockReserved").cancel().reply("PaymentCancelled").reply("StockReleased");
    order.sends(&["ReserveStock", "ChargePayment", "CancelPayment", "ReleaseStock", "OrderCancelled"]).clone()
}

/// A reply to a command that the saga never committed.
fn out_of_turn(order: &Conversation, participant: &str, kind: &str) -> Message {
    Message { topic: format!("{participant}.replies"), ..order.request(kind) }
}

#[test]
fn a_charge_after_the_end_is_refunded_once_and_the_order_stays_cancelled() {
    let order = cancelled(ORDER);
    order.reply_to("ChargePayment", "PaymentCaptured").sends(&["RefundPayment"]).is(Compensated, "CANCELLED");
    assert_eq!(order.last().envelope.payload, PAYMENT.as_bytes());
    order.reply("PaymentRefunded").reply_to("ChargePayment", "PaymentCaptured").sends(&[]);
    order.counts(Tally::IncidentOpened, 1).counts(Tally::IncidentClosed, 1);
}

#[test]
fn an_incident_parks_and_keeps_its_saga_until_the_undo_is_confirmed() {
    let order = cancelled(ORDER);
    order.reply_to("ChargePayment", "PaymentCaptured").after(9 * DAY).is(Parked, "CANCELLED");
    assert_eq!(order.describe().incidents[0].step, "charge");
    assert_eq!(order.reply("PaymentRefunded").is(Compensated, "CANCELLED").after(7 * DAY).saga(), None);
}

#[test]
fn a_late_success_with_no_undo_parks() {
    let order = cancelled(&ORDER.replace("undo = { send = \"Refund", "# "));
    order.reply_to("ChargePayment", "PaymentCaptured").sends(&[]).is(Parked, "CANCELLED");
    order.resolve("charge", false).reply("PaymentCancelled").is(Compensated, "CANCELLED");
}

#[test]
fn a_success_for_a_step_never_sent_is_undone_and_never_counted() {
    let order = an_order();
    let captured = out_of_turn(&order, "payment", "PaymentCaptured");
    order.deliver(&captured).sends(&["ReserveStock", "RefundPayment"]).reply("PaymentRefunded");
    order.reply("StockReserved").deliver(&captured).sends(&["ReleaseStock"]);
}

#[test]
fn an_undo_is_repeated_unless_it_is_known_to_be_newer_than_a_success_that_crossed_it() {
    for (undone_at, repeats) in [(Some(2), 0), (Some(0), 1), (None, 1)] {
        let order = an_order();
        let start = order.driver().now();
        let dated = |reply: Message, at: Option<u64>| {
            reply.with(|reply| reply.occurred_at = at.map(|at| start + secs(at)))
        };
        order.cancel().deliver(&dated(order.latest("ReserveStock").answer("StockReserved"), Some(1)));
        order.deliver(&dated(order.answer("StockReleased"), undone_at)).is(Compensated, "CANCELLED");
        assert_eq!(order.describe().waiting_for.len(), repeats);
    }
}

#[test]
fn stock_released_out_of_turn_stops_the_charge() {
    let order = charging();
    order.deliver(&out_of_turn(&order, "inventory", "StockReleased")).sends(&["CancelPayment"]);
    order.reply("PaymentCancelled").sends(&["OrderCancelled"]).is(Parked, "CANCELLED");
}

#[test]
fn stock_released_after_the_charge_parks_until_it_is_reserved_under_a_fresh_key() {
    let order = charging();
    order
        .reply("PaymentCaptured")
        .deliver(&out_of_turn(&order, "inventory", "StockReleased"))
        .is(Parked, "CONFIRMED");
    let again = order.retry().sends(&["OrderConfirmed", "ReserveStock"]).last().envelope;
    assert_eq!(
        (again.idempotency_key.unwrap(), again.payload),
        ("saga-1/reserve#2".into(), STOCK.as_bytes().into())
    );
    order.reply("StockReserved").sends(&[]).is(Completed, "CONFIRMED").counts(Tally::IncidentClosed, 1);
}
