//! Which starts begin a saga.

use crate::conversation::{Conversation, ORDER, TRIP};
use sagastream_proto::{MAX_ID_BYTES, Timestamp};
use sagastream_topology::{Applied, MAX_PAYLOAD_BYTES, Rejection, Tally};

#[test]
fn the_same_start_twice_is_one_saga_before_and_after_its_end() {
    let mut order = Conversation::order();
    order.start.message_id = "start-2".into();
    assert_eq!(order.request().unwrap(), Applied::Unchanged);
    order.reply("StockReserved").reply("PaymentCaptured");
    assert_eq!(order.request().unwrap(), Applied::Unchanged);
    order.counts(Tally::Started, 1).counts(Tally::DuplicateStart, 2);
}

#[test]
fn the_order_of_parts_makes_no_conflict_but_their_content_does() {
    let mut order = Conversation::new(ORDER, r#"{"order":1,"stock":2,"payment":3}"#).started();
    order.start.payload = br#"{ "payment": 3, "order": 1, "stock": 2 }"#.into();
    assert_eq!(order.request().unwrap(), Applied::Unchanged);
    for other in [r#"{"order":1,"stock":3,"payment":2}"#, r#"{"order":1,"stock":2,"payment":3,"note":4}"#] {
        order.start.payload = other.as_bytes().into();
        assert!(matches!(order.request(), Err(Rejection::Conflict)), "{other}");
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
        let rejection = Conversation::new(ORDER, payload).request().unwrap_err().to_string();
        assert!(rejection.starts_with(message), "{rejection}");
    }
}

#[test]
fn a_request_must_be_a_start_of_a_known_saga() {
    let mut order = Conversation::unstarted_order();
    for saga in [None, Some("ordre".into())] {
        order.start.saga = saga;
        assert_eq!(
            order.request().unwrap_err().to_string(),
            "`saga` must name one of this application's sagas: order"
        );
    }
    order.start.kind = "BeginSaga".into();
    assert!(matches!(order.request(), Err(Rejection::UnknownRequest(_))));
}

#[test]
fn a_start_replayed_after_its_saga_expired_starts_nothing() {
    let mut order = Conversation::unstarted_order();
    order.start.occurred_at = Some(order.now);
    let mut order = order.started();
    order.reply("StockRejected").wait(7 * 24 * 3600);
    assert!(matches!(order.request(), Err(Rejection::StaleStart(_))));
}

#[test]
fn a_start_from_a_clock_that_is_ahead_is_taken() {
    let mut order = Conversation::unstarted_order();
    order.start.occurred_at = Some(Timestamp::MAX);
    order.started().wait(10).sends(&["ReserveStock", "ReleaseStock"]);
}

fn order_of(bytes: usize) -> Conversation {
    let payload = |filling: &str| format!(r#"{{"payment":1,"stock":2,"order":"{filling}"}}"#);
    Conversation::new(ORDER, &payload(&"x".repeat(bytes - payload("").len())))
}

#[test]
fn the_largest_payload_with_the_longest_ids_and_reason_fits_in_every_record() {
    let mut order = order_of(MAX_PAYLOAD_BYTES);
    order.start.saga_id = "\"".repeat(MAX_ID_BYTES).into();
    let mut order = order.started();
    let refusal =
        order.last().answer("StockRejected").with(|reply| reply.reason = Some("\0".repeat(500_000).into()));
    let _ = order.deliver(&refusal).unwrap();
    assert!(order.sends(&["ReserveStock", "OrderRejected"]).last().envelope.encode().len() < 1_000_000);
}

#[test]
fn a_larger_payload_is_rejected_with_the_limit() {
    let rejection = order_of(MAX_PAYLOAD_BYTES + 1).request().unwrap_err().to_string();
    assert!(rejection.contains("900001 bytes of payload; the limit is 900000"), "{rejection}");
}

#[test]
fn a_part_that_is_also_sent_within_the_whole_counts_twice_toward_the_limit() {
    let payload = format!(r#"{{"outbound":"{}","inbound":1,"price":2}}"#, "x".repeat(500_000));
    assert!(matches!(Conversation::new(TRIP, &payload).request(), Err(Rejection::TooLarge { .. })));
}
