//! Which starts begin a saga.

use crate::cast::*;
use sagastream_proto::{MAX_ID_BYTES, Timestamp};
use sagastream_topology::{Applied, MAX_PAYLOAD_BYTES, Rejection, Tally};

fn try_start(text: &str, payload: &str) -> Result<Applied, Rejection> {
    let saga = unstarted(text);
    saga.try_deliver(&saga.start_request(payload))
}

#[test]
fn the_same_start_twice_is_one_saga_before_and_after_its_end() {
    let order = charging();
    order.start(&order_payload()).sends(&[]).reply("PaymentCaptured").start(&order_payload());
    order.sends(&["OrderConfirmed"]).counts(Tally::Started, 1).counts(Tally::DuplicateStart, 2);
}

#[test]
fn the_order_of_parts_makes_no_conflict_but_their_content_does() {
    let order = unstarted(ORDER);
    order.start(r#"{"order":1,"stock":2,"payment":3}"#).start(r#"{ "payment": 3, "order": 1, "stock": 2 }"#);
    for other in [r#"{"order":1,"stock":3,"payment":2}"#, r#"{"order":1,"stock":2,"payment":3,"note":4}"#] {
        assert!(
            matches!(order.try_deliver(&order.start_request(other)), Err(Rejection::Conflict)),
            "{other}"
        );
    }
}

#[test]
fn a_payload_that_the_saga_could_not_finish_with_starts_nothing() {
    for (payload, message) in [
        (r#"{"order":1,"stock":2}"#, "the payload has no part `payment`"),
        (r#"{"order":null,"stock":2,"payment":3}"#, "the payload has no part `order`"),
        (r#"{"order":1,"stock":2,"payment":3,"payment":4}"#, "the payload has the part `payment` twice"),
        ("", "the payload has no part `stock`"),
        ("[1]", "the payload must be a set of named parts"),
    ] {
        let rejection = try_start(ORDER, payload).unwrap_err().to_string();
        assert!(rejection.starts_with(message), "{rejection}");
    }
}

#[test]
fn a_request_must_be_of_a_known_type_and_saga() {
    let order = unstarted(ORDER);
    for saga in [None, Some("ordre".into())] {
        let start = order.start_request(order_payload()).with(|start| start.saga = saga);
        let rejection = order.try_deliver(&start).unwrap_err().to_string();
        assert_eq!(rejection, "`saga` must name one of this application's sagas: order");
    }
    assert!(matches!(order.try_deliver(&order.request("BeginSaga")), Err(Rejection::UnknownRequest(_))));
}

#[test]
fn a_start_replayed_after_its_saga_expired_starts_nothing() {
    let order = unstarted(ORDER);
    let start =
        order.start_request(order_payload()).with(|start| start.occurred_at = Some(order.driver().now()));
    order.deliver(&start).reply("StockRejected").after(7 * DAY);
    assert!(matches!(order.try_deliver(&start), Err(Rejection::StaleStart(_))));
}

#[test]
fn a_start_from_a_clock_that_is_ahead_is_taken() {
    let order = unstarted(ORDER);
    let start = order.start_request(order_payload()).with(|start| start.occurred_at = Some(Timestamp::MAX));
    order.deliver(&start).after(10).sends(&["ReserveStock", "ReleaseStock"]);
}

fn payload_of(bytes: usize) -> String {
    let payload = |filling: &str| format!(r#"{{"payment":1,"stock":2,"order":"{filling}"}}"#);
    payload(&"x".repeat(bytes - payload("").len()))
}

#[test]
fn the_largest_payload_with_the_longest_ids_and_reason_fits_in_every_record() {
    let order = driver(ORDER).start(&"\"".repeat(MAX_ID_BYTES), &payload_of(MAX_PAYLOAD_BYTES));
    order.deliver(&order.last().answer("StockRejected").with_reason(&"\0".repeat(500_000)));
    assert!(
        order.sends(&["ReserveStock", "OrderRejected"]).last().envelope.encode().len() < MAX_RECORD_BYTES
    );
}

#[test]
fn a_larger_payload_is_rejected_with_the_limit() {
    let rejection = try_start(ORDER, &payload_of(MAX_PAYLOAD_BYTES + 1)).unwrap_err().to_string();
    assert!(rejection.contains("900001 bytes of payload; the limit is 900000"), "{rejection}");
}

#[test]
fn a_part_that_is_also_sent_within_the_whole_counts_twice_toward_the_limit() {
    let payload = format!(r#"{{"outbound":"{}","inbound":1,"price":2}}"#, "x".repeat(500_000));
    assert!(matches!(try_start(TRIP, &payload), Err(Rejection::TooLarge { .. })));
}
