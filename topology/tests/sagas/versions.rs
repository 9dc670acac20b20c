//! A saga runs only on the version of the definition that it started with.

use crate::conversation::{Conversation, ORDER, machine};
use sagastream_topology::Status::{Parked, Running};
use sagastream_topology::{Rejection, Tally};

fn edit_the_definition(order: &mut Conversation) {
    order.machine = machine("shop", &ORDER.replace("ReleaseStock", "ReturnStock"));
}

#[test]
fn a_saga_whose_version_is_not_loaded_parks_with_the_reason_and_goes_on_when_it_is_back() {
    let mut order = Conversation::order();
    let captured = order.reply("StockReserved").last().answer("PaymentCaptured");
    edit_the_definition(&mut order);
    assert!(matches!(order.deliver(&captured), Err(Rejection::UnknownVersion(_))));
    let description =
        order.wait(600).sends(&["ReserveStock", "ChargePayment"]).counts(Tally::Parked, 1).describe();
    assert_eq!(description.status, Parked);
    assert!(description.problem.unwrap().contains(&description.version));

    order.machine = machine("shop", ORDER);
    order.wait(60).sends(&["ChargePayment"]).is(Running, "STOCK_RESERVED").counts(Tally::Unparked, 1);
}

#[test]
fn a_finished_saga_expires_without_its_definition() {
    let mut order = Conversation::order();
    edit_the_definition(order.reply("StockRejected"));
    assert_eq!(order.wait(7 * 24 * 3600).saga, None);
}
