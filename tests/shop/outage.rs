//! Kafka out of everyone's reach for much longer than any step's deadline.

use crate::fixture::Fixture;
use anyhow::Result;
use nix::sys::signal::Signal;
use sagastream_auditor::{Ending, Workload};
use sagastream_stack::{DataFolder, Kafka, Lifespan, Role};
use std::time::Duration;

const ORDERS_A_SECOND: usize = 5;
const OUTAGE_SECONDS: usize = 120;

/// The broker itself stays up: a lone one that stops inside a commit can leave that transaction hanging.
pub(crate) async fn cancels_no_order() -> Result<()> {
    let (_kafka, proxy) = Kafka::start_with_proxy(&DataFolder::temporary()?, Lifespan::Brief).await?;
    let mut it = Fixture::start_with(|plan| {
        plan.brokers = proxy.address().to_string();
        // With its own deadlines, of 10 and 30 s.
        plan.saga = include_str!("../../topology/sagas/order.toml").into();
    })
    .await?;
    let mut workload = Workload::new(1);
    place_for(4, &mut it, &mut workload).await?;

    // The outage is sure to find a saga waiting at each step.
    for (role, state) in [(Role::Payment, "STOCK_RESERVED"), (Role::Inventory, "PENDING")] {
        it.shop.process(role).signal(Signal::SIGSTOP);
        let good = workload.find(|order| order.should_end == [Ending::Confirmed]).expect("it is endless");
        let order = it.place(good).await?;
        it.saga_in(&order, state).await?;
    }
    proxy.refuse();
    for role in [Role::Payment, Role::Inventory] {
        it.shop.process(role).signal(Signal::SIGCONT);
    }
    place_for(OUTAGE_SECONDS, &mut it, &mut workload).await?;
    for order in [&it.accepted[4 * ORDERS_A_SECOND], it.accepted.last().expect("orders were placed")] {
        let order = it.shop.get(Role::Orders, &format!("/orders/{}", order.order_id)).await?;
        assert_eq!(order["status"], "PENDING", "Kafka was not out of reach");
    }
    proxy.heal();
    place_for(2, &mut it, &mut workload).await?;

    let good = it.accepted.iter().filter(|it| it.order.should_end == [Ending::Confirmed]).count();
    assert_eq!(it.clean_audit().await?.ended(Ending::Confirmed), good);
    Ok(())
}

/// The outage's length is what is tested, so this takes a fixed time.
async fn place_for(seconds: usize, it: &mut Fixture, workload: &mut Workload) -> Result<()> {
    let mut pace = tokio::time::interval(Duration::from_secs(1) / ORDERS_A_SECOND as u32);
    pace.tick().await;
    for order in workload.take(seconds * ORDERS_A_SECOND) {
        pace.tick().await;
        it.place(order).await?;
    }
    Ok(())
}
