//! Which replies count.

use crate::cast::*;
use sagastream_topology::Status::{Completed, Running};
use sagastream_topology::{Applied, Conversation, MAX_HISTORY_ENTRIES, Message, Rejection, Tally};

/// The reply is counted and noted, and does nothing else.
#[track_caller]
fn assert_ignored(saga: Conversation, reply: &Message, note: &str) {
    let (mut before, sent) = (saga.describe(), saga.sent().len());
    saga.deliver(reply);
    let after = saga.notes(note).counts(Tally::ReplyIgnored, 1).describe();
    before.history.extend(after.history.last().cloned());
    assert_eq!((after, saga.sent().len()), (before, sent));
}

#[test]
fn a_reply_sent_twice_changes_nothing() {
    let order = an_order();
    let reserved = order.last().answer("StockReserved");
    order.reply("StockReserved");
    assert_ignored(order, &reserved, "ignored StockReserved: a duplicate");
}

#[test]
fn no_reply_reopens_an_ended_saga() {
    let order = an_order();
    let failed = order.reply("StockReserved").last().answer("PaymentFailed");
    order.reply("PaymentCaptured");
    assert_ignored(order, &failed, "ignored PaymentFailed: not awaited");
}

#[test]
fn a_reply_counts_only_from_the_topic_of_its_participant() {
    let order = an_order();
    let reply = Message { topic: "payment.replies".into(), ..order.last().answer("StockReserved") };
    assert_ignored(order, &reply, "ignored StockReserved: it came on another participant's topic");
}

#[test]
fn a_reply_to_another_sagas_command_changes_nothing_even_with_the_right_type() {
    let other = an_order().driver().start("saga-2", &order_payload());
    let own = an_order().last().envelope.message_id;
    let no_such_step = format!("{}ff010001", &own[..28]);
    for id in [other.last().envelope.message_id, "é".repeat(18).into(), no_such_step.into()] {
        let order = an_order();
        let reply = order.last().answer("StockReserved").with(|reply| reply.causation_id = Some(id));
        assert_ignored(order, &reply, "ignored a reply: its causationId is no command of this saga");
    }
}

#[test]
fn a_causation_id_may_be_absent_empty_or_in_capitals() {
    let spellings: [fn(&str) -> Option<String>; 3] =
        [|_| None, |_| Some(String::new()), |id| Some(id.to_uppercase())];
    for spell in spellings {
        let order = an_order();
        let id = spell(&order.last().envelope.message_id).map(Into::into);
        order.deliver(&order.last().answer("StockReserved").with(|reply| reply.causation_id = id));
        order.is(Running, "STOCK_RESERVED");
    }
}

#[test]
fn where_steps_share_a_type_only_the_causation_id_tells_them_apart() {
    let at_second_booking = || {
        let trip = a_trip();
        trip.reply("Booked").reply("Cleared");
        trip
    };
    let first = a_trip().last();
    assert_ignored(at_second_booking(), &first.answer("Booked"), "ignored Booked: a duplicate");
    assert_ignored(
        at_second_booking(),
        &first.answer("Booked").with(|reply| reply.causation_id = None),
        "ignored Booked: it has no causationId, and several steps have its type",
    );
    assert_ignored(
        at_second_booking(),
        &first.answer("InboundCancelled"),
        "ignored InboundCancelled: it is no answer to the command that its causationId names",
    );
}

#[test]
fn a_reply_for_another_application_is_skipped_whether_or_not_the_saga_is_known() {
    let reply = an_order().last().answer("StockReserved").with(|reply| reply.app = Some("other".into()));
    for order in [an_order(), unstarted(ORDER)] {
        assert_eq!(order.try_deliver(&reply).unwrap(), Applied::Unchanged);
        order.counts(Tally::ReplySkipped, 1);
    }
}

#[test]
fn a_reply_of_a_type_that_no_step_has_is_rejected_by_name() {
    let order = an_order();
    let rejection = order.try_deliver(&order.last().answer("StockReserverd")).unwrap_err();
    assert!(matches!(&rejection, Rejection::UnknownReply { kind, .. } if kind == "StockReserverd"));
}

#[test]
fn a_long_reason_is_cut_between_characters() {
    let order = an_order();
    let refusal =
        order.last().answer("StockRejected").with(|reply| reply.reason = Some("ế".repeat(400_000).into()));
    order.deliver(&refusal);
    assert_eq!(
        order.last().envelope.reason.unwrap(),
        format!("inventory answered StockRejected: {}", "ế".repeat(166))
    );
}

#[test]
fn a_flood_of_duplicates_neither_grows_the_history_nor_pushes_the_story_out() {
    let order = an_order();
    order.reply("StockReserved").reply("PaymentCaptured");
    let story = order.describe().history;
    for _ in 0..2 * MAX_HISTORY_ENTRIES {
        order.reply("PaymentCaptured");
    }
    let description = order.is(Completed, "CONFIRMED").describe();
    assert_eq!(description.history.len(), MAX_HISTORY_ENTRIES);
    assert_eq!(description.history_dropped as usize, MAX_HISTORY_ENTRIES + story.len());
    assert_eq!(description.history[..story.len()], story);
}
