//! Sagas whose participants are silent, and processors that were away.

use crate::conversation::Conversation;
use sagastream_topology::Status::{Compensated, Compensating, Completed, Parked, Running};
use sagastream_topology::{Applied, Rejection, Tally};
use std::collections::HashSet;

const DAY: u64 = 24 * 3600;

#[test]
fn a_reservation_that_times_out_is_undone_before_the_order_is_cancelled() {
    let mut order = Conversation::order();
    order.wait(9).sends(&["ReserveStock"]);
    order.wait(1).sends(&["ReleaseStock"]).is(Compensating, "RELEASING_STOCK").counts(Tally::TimedOut, 1);
    order.reply("StockReleased").sends(&["OrderCancelled"]).is(Compensated, "CANCELLED");
    assert_eq!(order.last().envelope.reason.unwrap(), "inventory did not answer ReserveStock in time");
}

#[test]
fn no_answer_to_a_timed_out_do_stands_in_for_the_answer_to_its_undo() {
    for late in ["StockReserved", "StockRejected", "StockReleased", "Expired"] {
        let mut order = Conversation::order();
        let reserve = order.last();
        order.wait(10).sends(&["ReserveStock", "ReleaseStock"]);
        let _ = order.deliver(&reserve.answer(late)).unwrap();
        order.sends(&[]).is(Compensating, "RELEASING_STOCK").notes(&format!("ignored {late}: not awaited"));
    }
}

#[test]
fn a_silent_payment_is_resent_with_backoff_then_parks_and_never_compensates() {
    let mut order = Conversation::order();
    order.reply("StockReserved").sends(&["ReserveStock", "ChargePayment"]);
    for seconds in [30, 60, 120, 240, 300, 300, 300, 300, 300] {
        order.wait(seconds - 1).sends(&[]).wait(1).sends(&["ChargePayment"]).is(Running, "STOCK_RESERVED");
    }
    order.wait(300).is(Parked, "STOCK_RESERVED").notes("ChargePayment timed out; parked");
    order.wait(365 * DAY).sends(&[]).counts(Tally::Parked, 1).counts(Tally::TimedOut, 10);
    assert!(order.describe().problem.unwrap().starts_with("payment has not settled ChargePayment"));

    let charges = || order.log.records[1..].iter().map(|record| &record.envelope);
    assert_eq!(charges().map(|charge| &charge.message_id).collect::<HashSet<_>>().len(), 10);
    let shared: HashSet<_> =
        charges().map(|charge| (&charge.idempotency_key, charge.first_sent_at)).collect();
    assert_eq!(shared.len(), 1);
}

#[test]
fn a_parked_saga_goes_on_by_itself_when_even_the_first_attempt_is_answered() {
    let mut order = Conversation::order();
    let first_charge = order.reply("StockReserved").last();
    order.wait(DAY).is(Parked, "STOCK_RESERVED");
    let _ = order.deliver(&first_charge.answer("PaymentCaptured")).unwrap();
    order.is(Completed, "CONFIRMED").counts(Tally::Unparked, 1);
    assert_eq!(order.describe().problem, None);
}

#[test]
fn a_silent_undo_is_resent_and_parks_whatever_the_policy_of_its_step() {
    let mut trip = Conversation::trip();
    trip.wait(DAY)
        .sends(&["Book", "CancelOutbound", "CancelOutbound", "CancelOutbound"])
        .is(Parked, "COMPENSATING");
    trip.reply("OutboundCancelled").sends(&["TripOff"]);
}

#[test]
fn a_step_that_times_out_is_undone_first_unless_it_changes_nothing() {
    let mut trip = Conversation::trip();
    trip.reply("Booked").wait(30).sends(&["Book", "Screen", "CancelOutbound"]);

    let mut trip = Conversation::trip();
    trip.reply("Booked").reply("Cleared").reply("Booked").sends(&["Book", "Screen", "Book", "Pay"]);
    trip.wait(30).sends(&["Refund"]).reply("Refunded").sends(&["CancelInbound"]);
}

#[test]
fn still_working_is_noted_and_moves_no_deadline() {
    let mut order = Conversation::order();
    let deadline = order.reply("StockReserved").deadline();
    order.wait(5).reply("StillWorking").notes("payment answered StillWorking").counts(Tally::ReplyIgnored, 0);
    assert_eq!(order.deadline(), deadline);
}

#[test]
fn expired_parks_the_saga() {
    let mut order = Conversation::order();
    order.reply("Expired").notes("inventory answered Expired; parked");
    order.reply("Expired").wait(DAY).sends(&["ReserveStock"]).is(Parked, "PENDING").counts(Tally::Parked, 1);
    assert!(order.describe().problem.unwrap().contains("Expired"));
}

#[test]
fn a_step_that_fell_due_during_an_absence_gets_a_whole_fresh_deadline() {
    let mut order = Conversation::order();
    order.away(600).wait(9).sends(&["ReserveStock"]).counts(Tally::TimedOut, 0);
    order.wait(1).sends(&["ReleaseStock"]);
}

#[test]
fn a_second_absence_gives_the_same_attempt_no_second_fresh_deadline() {
    let mut order = Conversation::order();
    order.away(600).sends(&["ReserveStock"]).away(600).sends(&["ReleaseStock"]);
    order.away(600).sends(&[]);
}

#[test]
fn a_deadline_input_does_nothing_before_its_time_or_without_a_saga() {
    assert_eq!(Conversation::order().fire(), Applied::Unchanged);
    assert_eq!(Conversation::unstarted_order().fire(), Applied::Unchanged);
}

#[test]
fn a_finished_saga_is_kept_for_seven_days_from_its_end() {
    let mut order = Conversation::order();
    let reply = order.last().answer("StockRejected");
    order.wait(5).reply("StockRejected").wait(7 * DAY - 1).reply("StockRejected").is(Compensated, "REJECTED");
    order.wait(1).counts(Tally::Expired, 1);
    assert_eq!(order.saga, None);
    assert!(matches!(order.deliver(&reply), Err(Rejection::UnknownSaga)));
}
