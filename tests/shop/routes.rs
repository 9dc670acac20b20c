//! What the whole shop shows over HTTP.

use crate::customer::Mall;
use anyhow::{Context, Result};
use sagastream_auditor::Ending::{Cancelled, Confirmed};
use sagastream_auditor::GOOD_CARD;
use sagastream_stack::{DataFolder, PATIENCE, Port, Role};
use serde_json::Value;

pub(crate) async fn all(mall: &Mall) -> Result<()> {
    held_stock_is_neither_sold_out_nor_reported_as_sold(mall).await?;
    each_of_two_instances_streams_an_orders_changes(mall).await
}

async fn held_stock_is_neither_sold_out_nor_reported_as_sold(mall: &Mall) -> Result<()> {
    let it = mall.buy("five-steps", GOOD_CARD, &[Confirmed]).await?;
    let reported = async || {
        let sales = mall.it.shop.get(Role::Inventory, "/reports/sales").await?;
        let line = sales.as_array().context("a list")?.iter().find(|line| line["sku"] == it.path("{sku}"));
        anyhow::Ok(line.and_then(|line| line["sold"].as_i64()))
    };
    it.sees(Role::Orders, "/page/stock/{sku}", "/availability", "IN_BASKETS").await?;
    assert_eq!(reported().await?, None);
    it.authorise().await?;
    it.sees(Role::Inventory, "/stock/{sku}", "/availability", "SOLD_OUT").await?;
    assert_eq!(reported().await?, Some(1));
    Ok(())
}

async fn each_of_two_instances_streams_an_orders_changes(mall: &Mall) -> Result<()> {
    let (folder, port) = (DataFolder::temporary()?, Port::claim()?);
    let mut twin = mall.it.shop.start_twin(&folder, Role::Orders, &port).await?;
    let it = mall.buy("five-steps", GOOD_CARD, &[Cancelled]).await?;
    let mut streams = Vec::new();
    for base in [mall.it.shop.url(Role::Orders), format!("http://{}", port.address())] {
        streams.push(mall.http.get(base + &it.path("/orders/{id}/events")).timeout(PATIENCE).send().await?);
    }
    assert_eq!(it.cancel().await?, 202);

    for stream in streams {
        assert_eq!(stream.headers()["content-type"], "text/event-stream");
        let text = stream.text().await?;
        let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
        let data = data.map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        let mut statuses: Vec<_> = data.iter().filter_map(|order| order["status"].as_str()).collect();
        statuses.dedup();
        assert_eq!(statuses, ["PENDING", "CANCELLED"]);
        assert!(text.ends_with("event: end\ndata: {}\n\n"), "{text}");
    }
    twin.stop().await.map(drop)
}

pub(crate) async fn the_list_pages_through_every_order_once(mall: &Mall) -> Result<()> {
    let (mut listed, mut next) = (Vec::new(), Some("/orders?limit=7".to_owned()));
    while let Some(path) = next {
        let page = mall.it.shop.get(Role::Orders, &path).await?;
        let orders = page["orders"].as_array().context("a list")?;
        assert!((1..=7).contains(&orders.len()));
        listed.extend(orders.iter().filter_map(|order| order["orderId"].as_i64()));
        next = page["next"].as_str().map(String::from);
    }
    let mut placed: Vec<_> = mall.it.accepted.iter().map(|it| it.order_id).collect();
    placed.sort_by(|a, b| b.cmp(a));
    assert_eq!(listed, placed);
    Ok(())
}

pub(crate) async fn every_service_serves_metrics(mall: &Mall) -> Result<()> {
    for &role in mall.it.shop.plan().roles().iter().filter(|&&role| role != Role::GatewaySimulator) {
        let text = mall.http.get(mall.it.shop.url(role) + "/metrics").send().await?.text().await?;
        assert!(text.contains("# TYPE"), "{role:?}: {text}");
    }
    Ok(())
}
