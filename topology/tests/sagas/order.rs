//! Sagas whose participants answer in time.

use crate::cast::*;
use sagastream_proto::{Encoding, Intent, join_parts};
use sagastream_topology::Status::{Compensated, Compensating, Completed, Running};
use sagastream_topology::{Driver, Tally};
use serde_json::json;

#[test]
fn an_order_is_confirmed_once_stock_is_reserved_and_payment_captured() {
    let order = an_order();
    order.sends(&["ReserveStock"]).is(Running, "PENDING");
    order.reply("StockReserved").sends(&["ChargePayment"]).is(Running, "STOCK_RESERVED");
    order.reply("PaymentCaptured").sends(&["OrderConfirmed"]).is(Completed, "CONFIRMED");
    order.counts(Tally::Started, 1).counts(Tally::Completed, 1);
    assert_eq!(order.states(), ["PENDING", "STOCK_RESERVED", "CONFIRMED"]);
    assert_eq!(order.last().envelope.reason, None);
}

#[test]
fn an_order_without_stock_is_rejected_and_payment_hears_nothing() {
    let order = an_order();
    order.reply("StockRejected").sends(&["ReserveStock", "OrderRejected"]).is(Compensated, "REJECTED");
    assert_eq!(order.last().envelope.reason.unwrap(), "inventory answered StockRejected");
}

#[test]
fn a_declined_order_is_cancelled_only_after_its_stock_is_released() {
    let order = an_order();
    order.reply("StockReserved").sends(&["ReserveStock", "ChargePayment"]);
    let decline = order.last().answer("PaymentFailed").with(|reply| reply.reason = Some("no funds".into()));
    order.deliver(&decline);
    order.sends(&["ReleaseStock"]).is(Compensating, "RELEASING_STOCK");
    order.reply("StockReleased").sends(&["OrderCancelled"]).counts(Tally::Compensated, 1);
    assert_eq!(order.states(), ["PENDING", "STOCK_RESERVED", "RELEASING_STOCK", "CANCELLED"]);
    assert_eq!(order.last().envelope.reason.unwrap(), "payment answered PaymentFailed: no funds");
}

#[test]
fn undos_run_one_at_a_time_in_reverse_and_skip_what_changed_nothing() {
    let trip = a_trip();
    trip.reply("Booked").reply("Cleared").reply("Booked").sends(&["Book", "Screen", "Book", "Pay"]);
    trip.reply("Declined").sends(&["CancelInbound"]).is(Compensating, "COMPENSATING");
    trip.reply("InboundCancelled").sends(&["CancelOutbound"]);
    trip.reply("OutboundCancelled").sends(&["TripOff"]).is(Compensated, "OFF");
}

#[test]
fn each_message_carries_its_part_byte_for_byte_to_its_topic() {
    let order = an_order();
    order.reply("StockReserved").reply("PaymentFailed").reply("StockReleased");
    let sent = order.sent();
    let sent = sent.iter().map(|record| (&*record.topic, &*record.envelope.payload));
    let expected = [
        ("inventory.commands", STOCK.as_bytes()),
        ("payment.commands", PAYMENT.as_bytes()),
        ("inventory.commands", STOCK.as_bytes()),
        ("order.events", br#"{"orderId":1}"#),
    ];
    assert_eq!(sent.collect::<Vec<_>>(), expected);
}

#[test]
fn a_step_that_names_no_part_gets_the_whole_and_an_outcome_gets_nothing() {
    let trip = a_trip();
    assert_eq!(trip.reply("Booked").last().envelope.payload, TRIP_PAYLOAD.as_bytes());
    assert_eq!(*trip.reply("Cleared").reply("Booked").reply("Paid").last().envelope.payload, *b"{}");
}

#[test]
fn a_protobuf_start_gives_protobuf_messages() {
    let order = unstarted(ORDER);
    let parts: [(&str, &[u8]); 3] = [("stock", &[0xff, 0]), ("payment", &[]), ("order", &[8, 1])];
    let start = order.start_request(join_parts(Encoding::Protobuf, &parts));
    order.deliver(&start.with(|start| start.encoding = Encoding::Protobuf));
    order.reply("StockReserved").reply("PaymentCaptured");
    let sent = order.sent();
    let sent = sent.iter().map(|record| (record.envelope.encoding, &*record.envelope.payload));
    assert_eq!(sent.collect::<Vec<_>>(), parts.map(|(_, bytes)| (Encoding::Protobuf, bytes)));
}

#[test]
fn an_undo_shares_the_key_and_first_time_of_its_do() {
    let order = an_order();
    let reserve = order.last().envelope;
    let release = order.reply("StockReserved").after(3).reply("PaymentFailed").last().envelope;
    assert_eq!((reserve.intent, release.intent), (Some(Intent::Do), Some(Intent::Undo)));
    assert_eq!(reserve.causation_id.unwrap(), "message-1");
    assert_eq!(release.app.unwrap(), Driver::APP);
    assert_eq!(release.reply_to.unwrap(), "inventory.replies");
    assert_eq!(release.idempotency_key, reserve.idempotency_key);
    assert_eq!(release.idempotency_key.unwrap(), "saga-1/reserve");
    assert_eq!(
        (release.first_sent_at, release.occurred_at),
        (reserve.occurred_at, Some(order.driver().now()))
    );
}

#[test]
fn message_ids_depend_on_the_application_and_the_saga_and_not_on_the_time() {
    let first_id = |app, saga_id, seconds| {
        let driver = Driver::with_definitions(app, vec![read(ORDER)]);
        driver.wait(secs(seconds)).start(saga_id, &order_payload()).last().envelope.message_id
    };
    let id = first_id("shop", "saga-1", 0);
    assert_eq!(uuid::Uuid::try_parse(&id).unwrap().get_version_num(), 8);
    assert_eq!(id, first_id("shop", "saga-1", 60));
    assert_ne!(id, first_id("shop", "saga-2", 0));
    assert_ne!(id, first_id("other", "saga-1", 0));
}

#[test]
fn a_description_tells_the_story_and_what_is_awaited() {
    let order = an_order();
    order.after(1).reply("StockReserved").after(31);
    let version = order.saga().unwrap().version().to_string();
    let entry = |number: usize, at, state, event| {
        let sent = &order.sent()[number - 1].envelope;
        json!({
            "number": number, "at": format!("2027-01-02T10:00:{at}.000Z"), "state": state, "event": event,
            "causedBy": (number > 1).then(|| number - 1), "sent": [{"type": sent.kind, "messageId": sent.message_id}],
        })
    };
    let expected = json!({
        "sagaId": "saga-1", "saga": "order", "version": version, "status": "running", "state": "STOCK_RESERVED",
        "reason": null, "problem": null, "startedAt": "2027-01-02T10:00:00.000Z", "expiresAt": null,
        "waitingFor": [{
            "step": "charge", "participant": "payment", "command": "QueryPayment", "intent": "ask",
            "attempt": 1, "asked": 1, "since": "2027-01-02T10:00:01.000Z", "deadline": "2027-01-02T10:01:01.000Z",
        }],
        "steps": [
            {"step": "reserve", "participant": "inventory", "phase": "applied"},
            {"step": "charge", "participant": "payment", "phase": "awaiting"},
        ],
        "history": [
            entry(1, "00", "PENDING", "started; sent ReserveStock to inventory"),
            entry(2, "01", "STOCK_RESERVED", "inventory answered StockReserved; sent ChargePayment to payment"),
            entry(3, "31", "STOCK_RESERVED", "ChargePayment timed out; sent QueryPayment to payment"),
        ],
        "historyDropped": 0,
    });
    assert_eq!(serde_json::to_value(order.describe()).unwrap(), expected);
    order.reply("PaymentCaptured").notes("payment answered PaymentCaptured; published OrderConfirmed");
}

#[test]
fn a_completed_saga_is_stored_in_about_a_hundred_bytes_beside_its_payload() {
    let order = an_order();
    let saga = order.reply("StockReserved").reply("PaymentCaptured").saga().unwrap();
    let bytes = stored(&saga).len() - order_payload().len();
    assert!(bytes <= 110, "{bytes}");
}
