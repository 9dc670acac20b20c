//! Many orders at once, with two instances of inventory.

use crate::fixture::{Fixture, RATE};
use anyhow::Result;
use sagastream_auditor::Ending::{Cancelled, Confirmed, Rejected};
use sagastream_auditor::{
    Article, Catalogue, DECLINED_CARD, GOOD_CARD, Line, Order, Pace, Progress, Workload, connect, run_load,
};
use sagastream_stack::{DataFolder, Port, Role, wait_for};

const HOT_SKUS: usize = 5;
const ORDERS: usize = 400;

/// Of each hot SKU. Every order takes two of each, so this is enough for half of them.
const SUPPLY: i64 = ORDERS as i64;

pub(crate) async fn all(it: &mut Fixture) -> Result<()> {
    many_line_orders_on_hot_skus_neither_deadlock_nor_oversell(it).await?;
    an_order_that_is_cancelled_under_load_is_confirmed_or_leaves_nothing(it).await
}

/// Each order names the SKUs twice, in an order of its own. The declined ones put stock back meanwhile.
fn hot_order(number: usize) -> Order {
    let stride = 1 + number % (HOT_SKUS - 1);
    let line = |line: usize| Line { sku: format!("HOT-{}", (number + line * stride) % HOT_SKUS), qty: 1 };
    let (card, should_end): (_, &[_]) = match number % 7 {
        0 => (DECLINED_CARD, &[Cancelled, Rejected]),
        _ => (GOOD_CARD, &[Confirmed, Rejected]),
    };
    let items = (0..2 * HOT_SKUS).map(line).collect();
    Order { customer_id: "c-hot".into(), card, items, should_end, ..Order::default() }
}

async fn many_line_orders_on_hot_skus_neither_deadlock_nor_oversell(it: &mut Fixture) -> Result<()> {
    let (folder, port, access) = (DataFolder::temporary()?, Port::claim()?, it.shop.access());
    let mut twin = it.shop.start_twin(&folder, Role::Inventory, &port).await?;
    let group = format!("{0}inventory.{0}inventory.commands", it.shop.plan().prefix);
    it.topics.wait_until_shared("inventory.commands", &group).await?;
    let hot: Catalogue =
        (0..HOT_SKUS).map(|n| (format!("HOT-{n}"), Article { price: 100, supply: SUPPLY })).collect();
    it.storefront.stock(&hot).await?;
    it.catalogue.extend(hot);

    let run = it
        .shop
        .supervise(run_load(&access, (0..ORDERS).map(hot_order), Pace::Rate(400), &Progress::default()))
        .await?;
    it.accepted.extend(run.accepted);
    it.clean_audit().await?;
    // What a last declined order put back may have found no buyer.
    let [on_hand, held, sold] = it.stock("HOT-0").await?;
    assert!(held == 0 && on_hand + sold == SUPPLY && sold > SUPPLY / 2, "{on_hand} {held} {sold}");

    // The kit retries a deadlock, so only Postgres can tell. A session reports its counts when it ends.
    twin.stop().await?;
    it.shop.process(Role::Inventory).stop().await?;
    let sql = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database() AND numbackends = 1";
    let database = connect(&access.inventory_database).await?;
    let counted = async || Ok(database.query_opt(sql, &[]).await?.map(|row| row.get::<_, i64>(0)));
    assert_eq!(wait_for("inventory's sessions to end", counted).await?, 0);
    it.shop.restart(Role::Inventory).await
}

async fn an_order_that_is_cancelled_under_load_is_confirmed_or_leaves_nothing(
    it: &mut Fixture,
) -> Result<()> {
    let (access, orders) = (it.shop.access(), Workload::new(1).cancelling(50).take(100));
    let run = it.shop.supervise(run_load(&access, orders, Pace::Rate(RATE), &Progress::default())).await?;
    assert!(run.accepted.iter().filter(|order| order.cancel.is_some()).count() > 30);
    it.accepted.extend(run.accepted);
    it.clean_audit().await.map(drop)
}
