//! The inventory service.

use crate::running::Running;
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use sagastream_proto::Intent::{Do, Undo};
use sagastream_stack::wait_for;
use serde_json::json;

#[tokio::test]
async fn stock_is_held_whole_or_not_at_all_released_once_and_sold_on_confirmation() -> Result<()> {
    let (kafka, database) = (&SERVERS.kafka, SERVERS.postgres.create_database("inventory").await?);
    let inventory =
        Running::start(&["inventory", "--brokers", kafka.brokers(), "--database", &database]).await?;
    let count = |sku, on_hand| json!({ "sku": sku, "onHand": on_hand });
    assert_eq!(inventory.put("/stock", json!([count("A", 5), count("B", 1)])).await?, 204);
    assert_eq!(inventory.put("/stock", json!([count("A", 1), count("A", 2)])).await?, 400);
    assert_eq!(inventory.put("/stock", json!([count("A", -1)])).await?, 400);
    let stock_of_a = async || {
        let stock = inventory.get("/stock/A").await?;
        anyhow::Ok(["onHand", "held", "sold"].map(|count| stock[count].as_i64().unwrap()))
    };

    let wire = Wire::new(kafka, "inventory.commands", "inventory.replies").await?;
    for (intent, order, lines, answer, stock) in [
        (Do, 101, &[("A", 1), ("B", 2)][..], "StockRejected", [5, 0, 0]),
        (Do, 102, &[("A", 3), ("A", 3)], "StockRejected", [5, 0, 0]),
        (Do, 103, &[("A", 1), ("unknown", 1)], "StockRejected", [5, 0, 0]),
        (Do, 104, &[("A", -1)], "StockRejected", [5, 0, 0]),
        (Do, 105, &[("A", 1), ("B", 1), ("A", 1)], "StockReserved", [3, 2, 0]),
        (Do, 106, &[("A", 3)], "StockReserved", [0, 5, 0]),
        (Undo, 105, &[], "StockReleased", [2, 3, 0]),
        (Undo, 105, &[], "StockReleased", [2, 3, 0]),
    ] {
        let items: Vec<_> = lines.iter().map(|(sku, qty)| json!({ "sku": sku, "qty": qty })).collect();
        let payload = json!({ "orderId": order, "items": items }).to_string();
        let kind = if intent == Do { "ReserveStock" } else { "ReleaseStock" };
        let reply = wire.exchange(&command(kind, intent, &format!("order-{order}"), payload)).await?;
        assert_eq!((&*reply.kind, stock_of_a().await?), (answer, stock), "order {order}");
    }

    let events = Wire::new(kafka, "order.events", "order.events").await?;
    events.send(&command("OrderConfirmed", Do, "order-106", r#"{"orderId":106}"#)).await?;
    wait_for("the sale", async || Ok((stock_of_a().await? == [2, 0, 3]).then_some(()))).await?;
    inventory.stop().await
}
