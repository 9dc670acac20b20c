//! Sagas whose participants are silent, and processors that were away.

use crate::cast::*;
use sagastream_topology::Status::{Compensated, Compensating, Completed, Parked, Running};
use sagastream_topology::{Rejection, Tally};
use std::collections::HashSet;

#[test]
fn a_reservation_that_times_out_is_undone_before_the_order_is_cancelled() {
    let order = an_order();
    order.after(9).sends(&["ReserveStock"]);
    order.after(1).sends(&["ReleaseStock"]).is(Compensating, "RELEASING_STOCK").counts(Tally::TimedOut, 1);
    order.reply("StockReleased").sends(&["OrderCancelled"]).is(Compensated, "CANCELLED");
    assert_eq!(order.last().envelope.reason.unwrap(), "inventory did not answer ReserveStock in time");
}

#[test]
fn no_answer_to_a_timed_out_do_stands_in_for_the_answer_to_its_undo() {
    for late in ["StockReserved", "StockRejected", "StockReleased", "Expired"] {
        let order = an_order();
        let reserve = order.last();
        order.after(10).sends(&["ReserveStock", "ReleaseStock"]);
        order.deliver(&reserve.answer(late));
        order.sends(&[]).is(Compensating, "RELEASING_STOCK").notes(&format!("ignored {late}: not awaited"));
    }
}

#[test]
fn a_silent_payment_is_asked_about_with_backoff_then_parks_and_never_compensates() {
    let order = an_order();
    order.reply("StockReserved").sends(&["ReserveStock", "ChargePayment"]);
    for seconds in [30, 30, 60, 120, 240, 300, 300, 300, 300, 300] {
        order.after(seconds - 1).sends(&[]).after(1).sends(&["QueryPayment"]).is(Running, "STOCK_RESERVED");
    }
    order.after(300).is(Parked, "STOCK_RESERVED").notes("QueryPayment timed out; parked");
    order.after(365 * DAY).sends(&[]).counts(Tally::Parked, 1).counts(Tally::TimedOut, 11);
    assert!(order.describe().problem.unwrap().starts_with("payment has not settled QueryPayment"));

    let sent = order.sent();
    let charges = || sent[1..].iter().map(|record| &record.envelope);
    assert_eq!(charges().map(|charge| &charge.message_id).collect::<HashSet<_>>().len(), 11);
    let shared: HashSet<_> =
        charges().map(|charge| (&charge.idempotency_key, charge.first_sent_at)).collect();
    assert_eq!(shared.len(), 1);
}

#[test]
fn a_parked_saga_goes_on_by_itself_when_even_the_first_attempt_is_answered() {
    let order = an_order();
    let first_charge = order.reply("StockReserved").last();
    order.after(DAY).is(Parked, "STOCK_RESERVED");
    order.deliver(&first_charge.answer("PaymentCaptured"));
    order.is(Completed, "CONFIRMED").counts(Tally::Unparked, 1);
    assert_eq!(order.describe().problem, None);
}

#[test]
fn a_silent_undo_is_resent_and_parks_whatever_the_policy_of_its_step() {
    let trip = a_trip();
    trip.after(DAY)
        .sends(&["Book", "CancelOutbound", "CancelOutbound", "CancelOutbound"])
        .is(Parked, "COMPENSATING");
    trip.reply("OutboundCancelled").sends(&["TripOff"]);
}

#[test]
fn a_step_that_times_out_is_undone_first_unless_it_changes_nothing() {
    let trip = a_trip();
    trip.reply("Booked").after(30).sends(&["Book", "Screen", "CancelOutbound"]);

    let trip = a_trip();
    trip.reply("Booked").reply("Cleared").reply("Booked").sends(&["Book", "Screen", "Book", "Pay"]);
    trip.after(30).sends(&["Refund"]).reply("Refunded").sends(&["CancelInbound"]);
}

#[test]
fn still_working_is_noted_and_moves_no_deadline() {
    let order = an_order();
    let deadline = order.reply("StockReserved").saga().unwrap().deadline();
    order
        .after(5)
        .reply("StillWorking")
        .notes("payment answered StillWorking")
        .counts(Tally::ReplyIgnored, 0);
    assert_eq!(order.saga().unwrap().deadline(), deadline);
}

#[test]
fn expired_parks_the_saga() {
    let order = an_order();
    order.reply("Expired").notes("inventory answered Expired; parked");
    order.reply("Expired").after(DAY).sends(&["ReserveStock"]).is(Parked, "PENDING").counts(Tally::Parked, 1);
    assert!(order.describe().problem.unwrap().contains("Expired"));
}

#[test]
fn a_step_that_fell_due_during_an_absence_gets_a_whole_fresh_deadline() {
    let order = an_order();
    order.away(secs(600)).after(9).sends(&["ReserveStock"]).counts(Tally::TimedOut, 0);
    order.after(1).sends(&["ReleaseStock"]);
}

#[test]
fn a_second_absence_gives_the_same_attempt_no_second_fresh_deadline() {
    let order = an_order();
    order.away(secs(600)).sends(&["ReserveStock"]).away(secs(600)).sends(&["ReleaseStock"]);
    order.away(secs(600)).sends(&[]);
}

#[test]
fn a_finished_saga_is_kept_for_seven_days_from_its_end() {
    let order = an_order();
    let reply = order.last().answer("StockRejected");
    order
        .after(5)
        .reply("StockRejected")
        .after(7 * DAY - 1)
        .reply("StockRejected")
        .is(Compensated, "REJECTED");
    order.after(1).counts(Tally::Expired, 1);
    assert_eq!(order.saga(), None);
    assert!(matches!(order.try_deliver(&reply), Err(Rejection::UnknownSaga)));
}

#[test]
fn an_order_outlasts_a_ten_minute_payment_outage_without_parking() {
    let order = charging();
    order.after(600).counts(Tally::Parked, 0).is(Running, "STOCK_RESERVED");
    order.reply_to("ChargePayment", "PaymentCaptured").is(Completed, "CONFIRMED");
    assert!(order.sent().iter().all(|message| message.envelope.kind != "ReleaseStock"));
}

#[test]
fn a_charge_that_is_not_found_is_blocked_before_the_stock_is_released() {
    for answer in ["NotFound", "PaymentFailed"] {
        let order = charging();
        order.after(30).sends(&["QueryPayment"]).reply(answer).sends(&["CancelPayment"]);
        order.after(30).sends(&["CancelPayment"]).is(Running, "STOCK_RESERVED");
        order.reply("PaymentCancelled").sends(&["ReleaseStock"]);
    }
}

#[test]
fn a_charge_that_lands_between_the_ask_and_the_block_confirms_the_order() {
    let order = charging();
    order.after(30).reply("NotFound").reply("PaymentCaptured");
    order.sends(&["QueryPayment", "CancelPayment", "OrderConfirmed"]);
}

#[test]
fn the_retry_policy_resends_and_parks() {
    let trip = a_trip();
    trip.reply("Booked")
        .reply("Cleared")
        .after(DAY)
        .sends(&["Book", "Screen", "Book", "Book"])
        .is(Parked, "RUNNING");
}
