//! Groups, optional steps, results and waits for outside events.

use crate::cast::*;
use sagastream_topology::Status::{Compensated, Completed, Parked, Running};

#[test]
fn when_one_of_a_group_fails_its_siblings_are_undone_latest_first() {
    let text = TRIP.replace("participant = \"airline\"", "group = 'g'\nparticipant = 'airline'");
    let text = text.replace("participant = \"fraud\"", "group = 'g'\nparticipant = 'fraud'");
    let trip = driver(&text).start("saga-1", TRIP_PAYLOAD);
    trip.sends(&["Book", "Screen", "Book"]).reply("Booked").reply("Flagged").sends(&["CancelOutbound"]);
    trip.reply("OutboundCancelled")
        .sends(&["CancelInbound"])
        .reply("InboundCancelled")
        .is(Compensated, "OFF");
}

#[test]
fn an_optional_step_without_input_is_skipped_and_results_reach_the_step_that_names_them() {
    let order = awaiting_password(&MEMBER.replace("loyalty", "note"));
    order.event("PasswordEntered", "1").reply("PasswordAccepted").reply("PaymentCaptured");
    let results = order.sends(&["CheckPassword", "ChargePayment", "BookShipment"]).last().envelope.results;
    assert_eq!((&*results[0].step, &*results[0].payload), ("reserve", &br#"{"bin":7}"#[..]));
    order.reply("ShipmentBooked").is(Completed, "CONFIRMED");
}

#[test]
fn a_result_too_large_to_keep_parks_the_saga() {
    let order = driver(FIVE_STEPS).start("saga-1", MEMBER);
    order.reply("OrderOpened").reply_with("StockReserved", &format!("\"{}\"", "x".repeat(950_000)));
    order.is(Parked, "RESERVING_STOCK").resolve("reserve", true).is(Running, "STOCK_RESERVED");
}

#[test]
fn three_wrong_passwords_turn_the_order_back_and_duplicates_use_no_try() {
    let order = awaiting_password(MEMBER);
    for (password, key) in [("1", "saga-1/password"), ("2", "saga-1/password#2"), ("3", "saga-1/password#3")]
    {
        let event = order.request("PasswordEntered").with_payload(password);
        let check = order.deliver(&event).deliver(&event).sends(&["CheckPassword"]).last().envelope;
        assert_eq!(
            (&*check.results[0].payload, &*check.idempotency_key.unwrap()),
            (password.as_bytes(), key)
        );
        order.reply("PasswordWrong").reply("PasswordWrong");
    }
    order.sends(&["ReleaseStock"]);
}

#[test]
fn the_five_minutes_are_for_all_tries_together() {
    let order = awaiting_password(MEMBER);
    order.after(200).event("PasswordEntered", "1").reply("PasswordWrong").after(99).sends(&["CheckPassword"]);
    assert_eq!(order.describe().waiting_for_events[0].tries_left, 2);
    order.after(1).sends(&["ReleaseStock"]);
}

#[test]
fn an_event_that_comes_early_is_kept_even_before_the_start() {
    let approval = "[[step]]\nname = 'approve'\nwait = { event = 'Yes', refusal = 'No', timeout = '1d' }\n";
    let text = ORDER.replace("[[step]]\nname = \"charge\"", &format!("{approval}[[step]]\nname = 'charge'"));
    for (event, next) in [("Yes", "ChargePayment"), ("No", "ReleaseStock")] {
        let order = unstarted(&text);
        order
            .event(event, "{}")
            .start(&order_payload())
            .event(event, "{}")
            .notes(&format!("ignored {event}: not awaited"));
        order.reply("StockReserved").sends(&["ReserveStock", next]);
    }
}
