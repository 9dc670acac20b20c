//! The whole shop, with all three sagas. Its stories share one start.

use crate::customer::Mall;
use crate::fixture::Fixture;
use crate::{examples, gateway_faults, hot_stock, routes};
use anyhow::Result;
use sagastream_stack::Extent;

/// No deadline passes, so a slow machine cancels no order.
fn patient(saga: &str) -> String {
    let saga = saga.replace(r#"timeout = "10s""#, r#"timeout = "30s""#).replace("\ntimeout = \"30s\"", "");
    saga.replace("\non_timeout", "\ntimeout = \"10m\"\non_timeout")
}

#[tokio::test]
async fn every_example_saga_runs_on_the_real_services_and_leaves_clean_books() -> Result<()> {
    let extent = Extent::Whole {
        payment_first: patient(include_str!("../../topology/sagas/payment-first.toml")),
        five_steps: patient(include_str!("../../topology/sagas/five-steps.toml")),
    };
    let mut mall = Mall::open(Fixture::start_with(|plan| plan.extent = extent).await?).await?;
    tokio::try_join!(Box::pin(examples::all(&mall)), Box::pin(routes::all(&mall)))?;
    Box::pin(gateway_faults::all(&mall)).await?;
    mall.clean_audit().await?;
    routes::the_list_pages_through_every_order_once(&mall).await?;
    routes::every_service_serves_metrics(&mall).await?;
    Box::pin(hot_stock::all(&mut mall.it)).await?;
    for service in ["order-saga", "orders", "inventory", "payment", "shipping", "loyalty", "notifications"] {
        assert!(mall.it.topics.records(&format!("{service}.dlt"))?.is_empty(), "{service} has a dead letter");
    }
    Ok(())
}
