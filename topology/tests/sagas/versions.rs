//! A saga runs on the version of the definition that it started with.

use crate::cast::*;
use sagastream_topology::Status::Completed;
use sagastream_topology::{Definition, Machine};

#[test]
fn sagas_finish_on_their_own_version_while_new_ones_get_the_new() {
    let first = charging();
    let second = first.driver().start("saga-2", &order_payload());
    first.driver().deploy(vec![read(&FIVE_STEPS.replace("five-steps", "order"))]);
    first.driver().start("saga-3", MEMBER).sends(&["OpenOrder"]);
    first.reply("PaymentCaptured").is(Completed, "CONFIRMED");
    second.reply("StockReserved").sends(&["ReserveStock", "ChargePayment"]);
}

#[test]
fn a_stored_version_adds_its_topics_and_starts_nothing() {
    let machine = Machine::new("shop", vec![read(ORDER)]).unwrap().with_stored(vec![read(TRIP)]);
    assert!(machine.reply_topics().contains(&"airline.replies".into()));
    assert_eq!(machine.definitions().count(), 1);
}

#[test]
fn a_stored_definition_reads_back_whole_or_not_at_all() {
    let bytes = read(FIVE_STEPS).stored();
    assert_eq!(Definition::from_stored(&bytes).unwrap(), read(FIVE_STEPS));
    assert!(Definition::from_stored(&bytes[1..]).is_err() && Definition::from_stored(&bytes[..99]).is_err());
}

/// Running sagas name their definition by this number, so no release may change it.
#[test]
fn the_version_of_a_definition_is_the_same_in_every_release() {
    assert_eq!(read(TRIP).version().to_string(), "37f371ead192ad4f");
}
