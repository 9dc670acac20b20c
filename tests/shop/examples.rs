//! Each example saga through success, each step's refusal and a cancel.

use crate::customer::{Mall, Purchase};
use anyhow::Result;
use reqwest::Method;
use sagastream_auditor::Ending::{self, Cancelled, Confirmed, Rejected};
use sagastream_auditor::{DECLINED_CARD, GOOD_CARD, Order};
use sagastream_proto::Envelope;
use sagastream_proto::kinds::RETRY_SAGA;
use sagastream_stack::Role;
use serde_json::Value;

const FIVE: &str = "five-steps";

pub(crate) async fn all(mall: &Mall) -> Result<()> {
    tokio::try_join!(
        Box::pin(an_order_ends_as_its_stock_and_its_card_say(mall)),
        Box::pin(a_cancel_undoes_an_order_whose_payment_is_under_way(mall)),
        Box::pin(the_right_password_on_the_last_try_ships_the_order_and_awards_points_once(mall)),
        Box::pin(three_wrong_passwords_cancel_the_order(mall)),
        Box::pin(an_order_with_no_phone_gets_no_password(mall)),
        Box::pin(a_second_open_order_is_refused_until_the_first_is_cancelled(mall)),
        Box::pin(a_refused_shipment_parks_the_order_and_its_cancel_is_refused(mall)),
        Box::pin(refused_points_park_the_order_and_a_guest_needs_none(mall)),
    )?;
    Ok(())
}

async fn an_order_ends_as_its_stock_and_its_card_say(mall: &Mall) -> Result<()> {
    let cases: [(_, _, &'static [Ending], _, &[&str]); 9] = [
        ("order", GOOD_CARD, &[Confirmed], "", &["charge"]),
        ("order", GOOD_CARD, &[Rejected], "out of stock", &[]),
        ("order", DECLINED_CARD, &[Cancelled], "declined", &["decline"]),
        ("payment-first", GOOD_CARD, &[Confirmed], "", &["hold", "charge"]),
        ("payment-first", DECLINED_CARD, &[Cancelled], "declined", &["decline"]),
        ("payment-first", GOOD_CARD, &[Rejected], "out of stock", &["hold", "release"]),
        ("payment-first", "tok_no_capture", &[Cancelled], "declined", &["hold", "decline", "release"]),
        (FIVE, GOOD_CARD, &[Rejected], "out of stock", &[]),
        (FIVE, DECLINED_CARD, &[Cancelled], "declined", &["decline"]),
    ];
    for (saga, card, ending, cause, ledger) in cases {
        let it = mall.buy(saga, card, ending).await?;
        if (saga, card) == (FIVE, DECLINED_CARD) {
            it.authorise().await?;
        }
        let reason = it.ends().await?;
        assert!(reason.contains(cause), "{saga} with {card}: {reason}");
        assert_eq!(it.ledger()?, ledger, "{saga} with {card}");
        if ending == [Confirmed] {
            it.sees(Role::Loyalty, "/accounts/{customer}", "/points", 5).await?;
            it.sees(Role::Notifications, "/notifications/{id}", "/0/type", "OrderConfirmed").await?;
            assert_eq!(it.cancel().await?, 409);
        }
    }
    Ok(())
}

async fn a_cancel_undoes_an_order_whose_payment_is_under_way(mall: &Mall) -> Result<()> {
    // This card's charge or capture stays pending, so the cancel is sure to come first.
    for (saga, before, after) in [
        ("order", &["pending"][..], &["pending"][..]),
        ("payment-first", &["hold", "pending"], &["hold", "pending", "release"]),
    ] {
        let it = mall.buy(saga, "tok_late", &[Cancelled]).await?;
        it.ledger_becomes(before).await?;
        assert_eq!(it.cancel().await?, 202);
        it.ends().await?;
        assert_eq!(it.ledger()?, after);
        it.sees(Role::Notifications, "/notifications/{id}", "/0/type", "OrderCancelled").await?;
        assert_eq!(it.cancel().await?, 202);
    }
    Ok(())
}

async fn the_right_password_on_the_last_try_ships_the_order_and_awards_points_once(
    mall: &Mall,
) -> Result<()> {
    let it = mall.buy(FIVE, GOOD_CARD, &[Confirmed]).await?;
    let password = it.password().await?;
    for entered in ["wrong", "wrong", &format!(" {password}\r\n")] {
        assert_eq!(it.enter(entered).await?, 202);
    }
    it.ends().await?;
    it.sees(Role::Shipping, "/shipments/{id}", "/country", "VN").await?;
    assert_eq!(it.enter(&password).await?, 409);

    // Once loyalty has read the order's confirmation, that has added nothing.
    let group = format!("{0}loyalty.{0}order.events", mall.it.shop.plan().prefix);
    let saga_id = it.order.saga_id.as_str().into();
    let marker =
        Envelope { message_id: "marker".into(), kind: "Marker".into(), saga_id, ..Envelope::default() };
    mall.it.topics.send("order.events", &marker, &group).await?;
    assert_eq!(mall.it.shop.get(Role::Loyalty, &it.path("/accounts/{customer}")).await?["points"], 5);
    Ok(())
}

async fn three_wrong_passwords_cancel_the_order(mall: &Mall) -> Result<()> {
    let it = mall.buy(FIVE, GOOD_CARD, &[Cancelled]).await?;
    it.password().await?;
    for entered in ["one", "two", "three"] {
        assert_eq!(it.enter(entered).await?, 202);
    }
    assert!(it.ends().await?.contains("password"));
    assert_eq!(it.ledger()?, [""; 0]);
    assert_eq!(mall.it.topics.kinds_of("payment.commands", &it.order)?[1..], ["CheckPassword"; 3]);
    Ok(())
}

async fn an_order_with_no_phone_gets_no_password(mall: &Mall) -> Result<()> {
    let mut order = mall.order(FIVE, GOOD_CARD, &[Cancelled]);
    order.choices.remove("phone");
    assert!(mall.place(order).await?.ends().await?.contains("no phone"));
    Ok(())
}

async fn a_second_open_order_is_refused_until_the_first_is_cancelled(mall: &Mall) -> Result<()> {
    let again =
        |ending| mall.place(Order { customer_id: "eager".into(), ..mall.order(FIVE, GOOD_CARD, ending) });
    let first = again(&[Cancelled]).await?;
    first.password().await?;
    assert!(again(&[Cancelled]).await?.ends().await?.contains("another order open"));
    assert_eq!(first.cancel().await?, 202);
    first.ends().await?;
    // A confirmation makes room too.
    for _ in 0..2 {
        let next = again(&[Confirmed]).await?;
        next.authorise().await?;
        next.ends().await?;
    }
    Ok(())
}

async fn a_refused_shipment_parks_the_order_and_its_cancel_is_refused(mall: &Mall) -> Result<()> {
    assert_eq!(mall.send(Method::PUT, Role::Shipping, "/embargoes/AQ", Value::Null).await?, 204);
    let mut order = mall.order(FIVE, GOOD_CARD, &[Confirmed]);
    order.choices["shipTo"]["country"] = "AQ".into();
    let it = mall.place(order).await?;
    parks(&it, "answered ShipmentRefused: nothing is shipped to AQ").await?;

    assert_eq!(it.cancel().await?, 202);
    let shown = it.sees(Role::Orders, "/orders/{id}", "/cancel", "REFUSED").await?;
    assert!(shown["status"] == "PENDING" && shown["cancelRefusal"].is_string(), "{shown}");
    assert_eq!(it.cancel().await?, 409);

    assert_eq!(mall.send(Method::DELETE, Role::Shipping, "/embargoes/AQ", Value::Null).await?, 204);
    retry(mall, &it).await?;
    it.sees(Role::Shipping, "/shipments/{id}", "/country", "AQ").await.map(drop)
}

async fn refused_points_park_the_order_and_a_guest_needs_none(mall: &Mall) -> Result<()> {
    let frozen = "/accounts/icy/frozen";
    let order = || Order { customer_id: "icy".into(), ..mall.order(FIVE, GOOD_CARD, &[Confirmed]) };
    assert_eq!(mall.send(Method::PUT, Role::Loyalty, frozen, Value::Null).await?, 204);
    let mut as_guest = order();
    as_guest.choices.insert("guest".into(), true.into());
    let guest = mall.place(as_guest).await?;
    guest.authorise().await?;
    guest.ends().await?;

    let it = mall.place(order()).await?;
    parks(&it, "answered PointsRefused").await?;
    assert_eq!(mall.send(Method::DELETE, Role::Loyalty, frozen, Value::Null).await?, 204);
    retry(mall, &it).await?;
    it.sees(Role::Loyalty, "/accounts/{customer}", "/points", 5).await.map(drop)
}

async fn parks(it: &Purchase<'_>, cause: &str) -> Result<()> {
    it.authorise().await?;
    let saga = it.saga_has("/status", "parked").await?;
    assert!(saga.to_string().contains(cause), "{saga:#}");
    Ok(())
}

async fn retry(mall: &Mall, it: &Purchase<'_>) -> Result<()> {
    let signed =
        Envelope { author: Some("on-call".into()), reason: Some("mended".into()), ..Envelope::default() };
    mall.it.tell("operations", &it.order.saga_id, RETRY_SAGA, signed).await?;
    it.ends().await.map(drop)
}
