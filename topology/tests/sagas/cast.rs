//! The sagas that these tests talk to.

use sagastream_topology::{Conversation, Definition, Driver, Saga, Status, Tally};
use std::time::Duration;

pub(crate) const ORDER: &str = include_str!("../../sagas/order.toml");
pub(crate) const FIVE_STEPS: &str = include_str!("../../sagas/five-steps.toml");
pub(crate) const TRIP: &str = include_str!("trip.toml");
pub(crate) const STOCK: &str = r#"{ "items": [{"sku": "A", "qty": 2}] }"#;
pub(crate) const PAYMENT: &str = r#"{"amount":12345678901234567890.10}"#;
pub(crate) const TRIP_PAYLOAD: &str = r#"{"outbound":"SGN","inbound":"HAN","price":9}"#;
pub(crate) const MEMBER: &str = r#"{"order":1,"stock":2,"payment":3,"shipping":4,"loyalty":5}"#;
pub(crate) const MAX_RECORD_BYTES: usize = 1_000_000;
pub(crate) const DAY: u64 = 24 * 3600;

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn read(text: &str) -> Definition {
    Definition::from_toml("saga.toml", text).unwrap()
}

pub(crate) fn stored(saga: &Saga) -> Vec<u8> {
    bincode::serde::encode_to_vec(saga, bincode::config::standard()).unwrap()
}

/// It checks that every state can be stored, and that none is stuck unseen.
pub(crate) fn driver(text: &str) -> Driver {
    let driver = Driver::new(read(text));
    driver.observe(|saga| {
        assert!(
            saga.deadline().is_some()
                || saga.is_gated()
                || matches!(saga.status(), Status::Parked | Status::Abandoned)
        );
        let bytes = stored(saga);
        assert!(bytes.len() < MAX_RECORD_BYTES);
        let (read, _): (Saga, _) =
            bincode::serde::decode_from_slice(&bytes, bincode::config::standard()).unwrap();
        assert_eq!(&read, saga);
    });
    driver
}

pub(crate) fn unstarted(text: &str) -> Conversation {
    driver(text).saga("saga-1")
}

pub(crate) fn order_payload() -> String {
    format!(r#"{{"order":{{"orderId":1}},"stock":{STOCK},"payment":{PAYMENT}}}"#)
}

pub(crate) fn an_order() -> Conversation {
    driver(ORDER).start("saga-1", &order_payload())
}

/// An order whose charge is in flight.
pub(crate) fn charging() -> Conversation {
    an_order().reply("StockReserved").sends(&["ReserveStock", "ChargePayment"]).clone()
}

pub(crate) fn a_trip() -> Conversation {
    driver(TRIP).start("saga-1", TRIP_PAYLOAD)
}

pub(crate) fn awaiting_password(payload: &str) -> Conversation {
    let order = driver(FIVE_STEPS).start("saga-1", payload);
    order.reply("OrderOpened").reply_with("StockReserved", r#"{"bin":7}"#).reply("PasswordSent");
    order.sends(&["OpenOrder", "ReserveStock", "SendPassword"]).clone()
}

/// The five steps, past their pivot.
pub(crate) fn fulfilling() -> Conversation {
    let order = awaiting_password(MEMBER);
    order.event("PasswordEntered", "1").reply("PasswordAccepted").reply("PaymentCaptured");
    order.sends(&["CheckPassword", "ChargePayment", "BookShipment", "AwardPoints"]).clone()
}

pub(crate) trait Shorthand {
    fn after(&self, seconds: u64) -> &Self;
    fn counts(&self, tally: Tally, times: usize) -> &Self;
    fn states(&self) -> Vec<String>;
}

impl Shorthand for Conversation {
    fn after(&self, seconds: u64) -> &Self {
        self.wait(secs(seconds))
    }

    #[track_caller]
    fn counts(&self, tally: Tally, times: usize) -> &Self {
        assert_eq!(Tally::ALL[tally as usize], tally);
        assert_eq!(self.driver().count(tally), times, "{tally:?}");
        self
    }

    fn states(&self) -> Vec<String> {
        self.describe().history.into_iter().map(|entry| entry.state).collect()
    }
}
