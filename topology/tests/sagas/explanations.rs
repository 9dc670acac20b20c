//! What a person is told of a saga, and is offered to do.

use crate::cast::*;
use sagastream_topology::{Conversation, Machine, Verb};

fn machine(text: &str) -> Machine {
    Machine::new("app", vec![read(text)]).unwrap()
}

fn told(text: &str, saga: &Conversation) -> String {
    let told = machine(text).explain(&saga.saga().unwrap(), &saga.describe(), saga.driver().now());
    [told.situation, told.advice].concat().join(" ")
}

fn offered(text: &str, saga: &Conversation) -> Vec<Verb> {
    let actions = machine(text).actions("saga-1", &saga.saga().unwrap(), saga.driver().now());
    actions.iter().map(|action| action.action).collect()
}

#[test]
fn a_silent_participant_is_explained_from_the_first_try_until_after_parking() {
    let (order, waiting) = (charging(), "for payment to answer ChargePayment since");
    assert_eq!(told(ORDER, order.after(5)), format!("Waiting {waiting} 10:00:00 UTC, times out in 25 s."));
    assert_eq!(
        told(ORDER, order.after(195)),
        format!("Waiting {waiting} 10:00:00 UTC, asked 3 times, next try in 40 s.")
    );
    assert!(told(ORDER, order.after(1_800)).ends_with("asked 10 times, parks in 4 min."));
    assert_eq!(
        told(ORDER, order.after(DAY)),
        format!(
            "Parked: waiting {waiting} 2027-01-02 10:00:00 UTC, asked 10 times. payment has not settled QueryPayment \
             by attempt 10; the saga goes on when it does. Retry once payment can answer. If it never will, find out \
             what became of `charge` and resolve it, or abandon the saga."
        )
    );
    assert_eq!(offered(ORDER, &order), [Verb::Retry, Verb::Resolve, Verb::Cancel, Verb::Abandon]);
    assert!(told(ORDER, order.retry()).ends_with("asked 11 times, next try in 30 s."));
}

#[test]
fn turning_back_an_end_and_an_incident_are_explained() {
    let order = charging();
    order.after(2).reply("PaymentFailed").after(40);
    assert_eq!(
        told(ORDER, &order),
        "Turning back: payment answered PaymentFailed. \
         Waiting for inventory to answer ReleaseStock since 10:00:02 UTC, sent 2 times, next try in 50 s."
    );
    let ended = "Ended as CANCELLED at 10:00:42 UTC, after 42 s: payment answered PaymentFailed.";
    assert_eq!(told(ORDER, order.reply("StockReleased")), ended);
    assert_eq!(offered(ORDER, &order), []);
    assert_eq!(
        told(ORDER, order.reply_to("ChargePayment", "PaymentCaptured")),
        format!(
            "{ended} Waiting for payment to answer RefundPayment since 10:00:42 UTC, times out in 30 s. \
             Incident at `charge`: payment answered PaymentCaptured when nothing awaited it."
        )
    );
}

#[test]
fn waits_for_an_event_a_start_and_a_place_in_the_queue_are_explained() {
    let order = awaiting_password(MEMBER);
    assert_eq!(
        told(FIVE_STEPS, &order),
        "Waiting for the event PasswordEntered since 10:00:00 UTC, times out in 5 min."
    );
    assert_eq!(offered(FIVE_STEPS, &order), [Verb::Resolve, Verb::Event, Verb::Cancel, Verb::Abandon]);
    assert!(!offered(FIVE_STEPS, &fulfilling()).contains(&Verb::Cancel));
    assert!(
        told(ORDER, unstarted(ORDER).cancel()).starts_with("Not started: a cancel or an event came first")
    );

    let driver = driver(ORDER);
    let mut orders = (0..100_000).map(|number| driver.start(&number.to_string(), &order_payload()));
    let queued = orders.find(|order| order.sent().is_empty()).unwrap();
    assert!(
        told(ORDER, &queued).starts_with("ReserveStock has been queued for inventory since 10:00:00 UTC")
    );
}

#[test]
fn each_entry_names_its_cause_and_the_messages_that_it_sent_even_side_by_side() {
    let order = fulfilling();
    order.cancel().reply("PointsAwarded").after(31).reply("ShipmentBooked");
    let history = order.describe().history;
    let causes: Vec<_> = history.iter().map(|entry| entry.caused_by.unwrap_or(0)).collect();
    assert_eq!(causes, [0, 1, 2, 3, 4, 5, 6, 0, 7, 7, 10]);
    let told =
        history.into_iter().flat_map(|entry| entry.sent).map(|sent| (sent.kind, sent.message_id.unwrap()));
    assert!(
        told.eq(order.sent().into_iter().map(|it| (it.envelope.kind.into(), it.envelope.message_id.into())))
    );
}
