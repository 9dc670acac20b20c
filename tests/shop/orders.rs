//! Each way that an order can go.

use crate::fixture::{Fixture, LAST_ITEM, last_item, states};
use anyhow::Result;
use sagastream_auditor::Ending::{self, Cancelled, Confirmed, Rejected};
use sagastream_auditor::{Article, DECLINED_CARD, GOOD_CARD, Line, Order};
use sagastream_proto::Encoding;
use sagastream_stack::Role;
use std::collections::BTreeSet;

#[tokio::test]
async fn an_order_ends_as_its_stock_and_its_card_say() -> Result<()> {
    let mut it = Fixture::start().await?;
    an_order_that_is_out_of_stock_is_rejected_and_payment_hears_nothing(&mut it).await?;
    a_declined_order_is_cancelled_and_its_stock_comes_back(&mut it).await?;
    a_confirmed_order_reserves_its_stock_and_is_charged_once(&mut it).await?;
    of_two_orders_for_the_last_item_exactly_one_wins(&mut it).await
}

async fn a_confirmed_order_reserves_its_stock_and_is_charged_once(it: &mut Fixture) -> Result<()> {
    let order = it.place(last_item(1, GOOD_CARD, &[Confirmed])).await?;

    let saga = it.saga_in(&order, "CONFIRMED").await?;
    assert_eq!(states(&saga), ["PENDING", "STOCK_RESERVED", "CONFIRMED"]);
    assert_eq!((&saga["sagaId"], &saga["status"]), (&order.saga_id.as_str().into(), &"completed".into()));
    assert_eq!(it.clean_audit().await?.net_charged, 395_000);
    assert_eq!(it.topics.kinds_of("payment.commands", &order)?, ["ChargePayment"]);
    assert_eq!(it.stock(LAST_ITEM).await?, [0, 0, 1]);
    assert_eq!(
        it.shop.get(Role::Orders, &format!("/orders/{}", order.order_id)).await?["status"],
        "CONFIRMED"
    );
    Ok(())
}

async fn an_order_that_is_out_of_stock_is_rejected_and_payment_hears_nothing(it: &mut Fixture) -> Result<()> {
    let mut order = last_item(2, GOOD_CARD, &[Rejected]);
    order.items.insert(0, Line { sku: "SKU-500".into(), qty: 1 });
    let order = it.place(order).await?;

    assert_eq!(states(&it.saga_in(&order, "REJECTED").await?), ["PENDING", "REJECTED"]);
    it.clean_audit().await?;
    assert_eq!(it.topics.kinds("payment.commands")?, [""; 0]);
    assert_eq!(it.topics.kinds("inventory.commands")?, ["ReserveStock"]);
    Ok(())
}

async fn a_declined_order_is_cancelled_and_its_stock_comes_back(it: &mut Fixture) -> Result<()> {
    let order = it.place(last_item(1, DECLINED_CARD, &[Cancelled])).await?;

    let saga = it.saga_in(&order, "CANCELLED").await?;
    assert_eq!(states(&saga), ["PENDING", "STOCK_RESERVED", "RELEASING_STOCK", "CANCELLED"]);
    assert_eq!(saga["status"], "compensated");
    assert_eq!(it.stock(LAST_ITEM).await?, [1, 0, 0]);
    it.clean_audit().await?;
    assert_eq!(it.topics.kinds_of("inventory.commands", &order)?, ["ReserveStock", "ReleaseStock"]);
    Ok(())
}

#[tokio::test]
async fn a_reply_sent_twice_changes_nothing() -> Result<()> {
    let mut it = Fixture::start().await?;
    let processor = it.shop.plan().app();
    it.shop.process(Role::Payment).stop().await?;
    let order = it.place(last_item(1, GOOD_CARD, &[Confirmed])).await?;

    it.saga_in(&order, "STOCK_RESERVED").await?;
    it.topics.repeat("inventory.replies", &processor).await?;
    it.shop.restart(Role::Payment).await?;
    it.saga_in(&order, "CONFIRMED").await?;
    it.topics.repeat("payment.replies", &processor).await?;
    it.topics.repeat("inventory.replies", &processor).await?;

    assert_eq!(states(&it.saga_in(&order, "CONFIRMED").await?), ["PENDING", "STOCK_RESERVED", "CONFIRMED"]);
    assert_eq!(it.topics.kinds("inventory.commands")?, ["ReserveStock"]);
    assert_eq!(it.topics.kinds("payment.commands")?, ["ChargePayment"]);
    assert_eq!(it.topics.kinds("order.events")?, ["OrderConfirmed"]);
    it.clean_audit().await.map(drop)
}

async fn of_two_orders_for_the_last_item_exactly_one_wins(it: &mut Fixture) -> Result<()> {
    const RACES: usize = 20;
    let before = it.clean_audit().await?;
    let skus: Vec<String> = (0..RACES).map(|race| format!("RARE-{race}")).collect();
    it.catalogue.extend(skus.iter().map(|sku| (sku.clone(), Article { price: 1_000, supply: 1 })));
    let rare = it.catalogue.iter().filter(|(sku, _)| skus.contains(sku));
    it.storefront.stock(&rare.map(|(sku, article)| (sku.clone(), *article)).collect()).await?;

    for sku in skus {
        let order =
            Order { items: vec![Line { sku, qty: 1 }], ..last_item(1, GOOD_CARD, &[Confirmed, Rejected]) };
        let (first, second) =
            tokio::try_join!(it.storefront.place(order.clone()), it.storefront.place(order))?;
        it.accepted.extend([first, second]);
    }

    // A clean audit allows no race two winners, so this many in all is one each.
    let audit = it.clean_audit().await?;
    assert_eq!([Confirmed, Rejected].map(|ending| audit.ended(ending) - before.ended(ending)), [RACES; 2]);
    Ok(())
}

#[tokio::test]
async fn the_whole_flow_runs_in_protobuf() -> Result<()> {
    let mut it = Fixture::start_with(|plan| plan.encoding = Encoding::Protobuf).await?;
    it.run_workload(40).await?;

    let audit = it.clean_audit().await?;
    assert_eq!(Ending::ALL.map(|ending| audit.ended(ending)), [36, 2, 2]);
    for (topic, count) in [
        ("order-saga.requests", 40),
        ("inventory.commands", 42),
        ("inventory.replies", 42),
        ("payment.commands", 38),
        ("payment.replies", 38),
        ("order.events", 40),
    ] {
        let messages = it.topics.messages(topic)?;
        assert!(messages.iter().all(|message| message.encoding == Encoding::Protobuf), "{topic}");
        // A service may send a message twice.
        let distinct: BTreeSet<_> =
            messages.iter().map(|message| (&message.saga_id, &message.kind)).collect();
        assert_eq!(distinct.len(), count, "{topic}");
    }
    Ok(())
}
