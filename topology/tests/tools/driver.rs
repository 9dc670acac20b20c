//! The test driver fails when it should, and says what happened.

use crate::{EVERY_KEY, MANUAL, ORDER, read};
use sagastream_topology::Status::{Completed, Running};
use sagastream_topology::{Conversation, Driver, Tally};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

const PAYLOAD: &str = r#"{"order": {}, "stock": {}, "payment": {}}"#;

fn failure(test: impl FnOnce(&Conversation) -> &Conversation) -> String {
    let order = Driver::new(read(ORDER)).start("order-1", PAYLOAD);
    *catch_unwind(AssertUnwindSafe(|| _ = test(&order))).unwrap_err().downcast().unwrap()
}

#[test]
fn a_failed_expectation_tells_the_sagas_story() {
    let message = failure(|order| {
        order.sends(&["ReserveStock"]).wait(Duration::from_secs(2)).reply("StockReserved");
        order.sends(&["OrderConfirmed"])
    });
    let expected = "\
expected the saga to send OrderConfirmed, but it sent ChargePayment

order-1 is Running in STOCK_RESERVED after 2s:
      0s  PENDING         started; sent ReserveStock to inventory
      2s  STOCK_RESERVED  inventory answered StockReserved; sent ChargePayment to payment
It waits for ChargePayment, until 32s.
";
    assert_eq!(message, expected);
    assert!(MANUAL.contains(expected));
}

#[test]
fn each_wrong_line_of_a_conversation_fails_and_names_the_cause() {
    let check = |test: fn(&Conversation) -> &Conversation, expected: &str| {
        let message = failure(test);
        assert!(message.starts_with(expected) && message.contains("sent ReserveStock"), "{message}");
    };
    check(|order| order.sends(&[]), "expected the saga to send nothing, but it sent ReserveStock");
    check(
        |order| order.is(Completed, "PENDING"),
        "expected Completed in PENDING, but it is Running in PENDING",
    );
    check(|order| order.is(Running, "CONFIRMED"), "expected Running in CONFIRMED");
    check(|order| order.notes("started"), r#"expected the history to end with "started""#);
    check(|order| order.reply("StockReservd"), "the saga has sent no command that StockReservd answers");
    check(
        |order| order.reply("PaymentCaptured"),
        "the saga has sent no command that PaymentCaptured answers",
    );
    check(|order| order.reply_to("ChargePayment", "NotFound"), "the saga has sent no ChargePayment");
    check(|order| order.event("Approved", "{}"), "Approved was rejected: ");
    check(|order| order.start(r#"{"order": {}, "stock": 1, "payment": {}}"#), "StartSaga was rejected: ");
    check(|order| order.reply_with("StockReserved", "{oops"), "StockReserved was rejected: ");
}

#[test]
fn a_reply_finds_its_own_step_in_a_group() {
    let trip = Driver::new(read(EVERY_KEY)).start("a/b#1", r#"{"trip": {}, "flight": {}, "hotel": {}}"#);
    trip.event("Approved", "{}").event("CodeEntered", "1").reply("CodeWrong").event("CodeEntered", "2");
    trip.reply("CodeRight").sends(&["CheckCode", "CheckCode", "BookFlight", "BookRoom"]);
    trip.reply_with("FlightBooked", r#"{"seat":7}"#).sends(&[]).reply("RoomBooked").sends(&["Pay"]);
    assert_eq!(*trip.last().envelope.results[0].payload, *br#"{"seat":7}"#);
}

#[test]
fn sagas_share_a_clock_and_each_deadline_fires_at_its_own_time() {
    let driver = Driver::new(read(ORDER));
    let began = driver.now();
    let first = driver.start("first", PAYLOAD);
    let second = driver.wait(Duration::from_secs(4)).start("second", PAYLOAD);
    driver.wait(Duration::from_secs(20));
    for (order, seconds) in [(first, 10), (second, 14)] {
        order.sends(&["ReserveStock", "ReleaseStock"]);
        assert_eq!(order.last().envelope.occurred_at, Some(began + Duration::from_secs(seconds)));
    }
    assert_eq!(
        (driver.take_sent().len(), driver.take_sent().len(), driver.count(Tally::TimedOut)),
        (4, 0, 2)
    );
}

#[test]
fn a_saga_that_queues_for_a_participant_is_sent_once_there_is_room_even_after_a_restart() {
    let driver = Driver::new(read(ORDER));
    let mut orders = (0..100_000).map(|number| driver.start(&format!("order-{number}"), PAYLOAD));
    let queued = orders.find(|order| order.sent().is_empty()).expect("the commands are bounded");
    let commands = driver.away(Duration::ZERO).take_sent();
    queued.sends(&[]);
    for command in commands {
        queued.deliver(&command.answer("StockRejected"));
    }
    queued.sends(&["ReserveStock"]);
}
