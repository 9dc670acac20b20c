//! The orders service.

use crate::running::Running;
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use reqwest::Method;
use sagastream_proto::{Envelope, Intent};
use sagastream_stack::{Port, wait_for};
use serde_json::{Value, json};

async fn place(orders: &Running, key: &str, items: Value) -> Result<(u16, Value)> {
    let basket = json!({ "customerId": "c-1", "card": "tok_ok", "items": items });
    let request = orders.request(Method::POST, "/orders").header("Idempotency-Key", key);
    let answer = request.body(format!("\u{feff}{basket}\r\n")).send().await?;
    Ok((answer.status().as_u16(), answer.json().await?))
}

#[tokio::test]
async fn an_order_is_taken_once_while_kafka_is_down_and_keeps_its_prices() -> Result<()> {
    let database = SERVERS.postgres.create_database("orders").await?;
    let start = async |brokers: &str| {
        Running::start(&["orders", "--app", "app", "--brokers", brokers, "--database", &database]).await
    };
    let nobody = Port::claim()?;
    let nobody = nobody.address().to_string();
    let (orders, twin) = tokio::try_join!(start(&nobody), start(&nobody))?;
    let price = |sku, amount: i64, currency| json!({ "sku": sku, "amount": amount, "currency": currency });
    let prices = json!([price("A", 30, "VND"), price("B", 1, "USD"), price("C", i64::MAX, "VND")]);
    assert_eq!(orders.put("/prices", prices).await?, 204);
    let item = |sku, qty| json!({ "sku": sku, "qty": qty });

    let again = |at| place(at, "key", json!([item("A", 2)]));
    let (first, second, third) = tokio::try_join!(again(&orders), again(&orders), again(&twin))?;
    assert_eq!((first.0, &first.1["status"]), (202, &json!("PENDING")));
    assert_eq!([&second, &third], [&first; 2]);
    assert_eq!(orders.put("/prices", json!([price("A", 99, "USD")])).await?, 204);
    assert_eq!(again(&twin).await?, first);
    for (key, items, status, cause) in [
        ("key", json!([item("A", 3)]), 409, "different order"),
        ("new", json!([]), 400, "1 to 100 items"),
        ("new", json!([item("A", 0)]), 400, "`qty` of A"),
        ("new", json!([item("\0", 1)]), 400, "control character"),
        ("new", json!([{ "sku": "A" }]), 400, "missing field `qty`"),
        ("new", json!([item("Z", 1)]), 422, "Z has no price"),
        ("new", json!([item("B", 1), item("C", 1)]), 422, "priced in VND"),
        ("new", json!([item("C", 2)]), 422, "too large"),
    ] {
        let (got, body) = place(&orders, key, items).await?;
        assert!(got == status && body["error"].as_str().unwrap().contains(cause), "{cause}: {got} {body}");
    }
    for (method, path, status, cause) in [
        (Method::POST, "/prices", 405, "doesn't take POST"),
        (Method::GET, "/orders/1/cancel", 405, "doesn't take GET"),
        (Method::GET, "/orders?limit=0", 400, "`limit` must be"),
        (Method::POST, "/orders/999/cancel", 404, "no order 999"),
        (Method::GET, "/orders/999/events", 404, "no order 999"),
        (Method::GET, "/page/faults", 404, "without --gateway"),
        (Method::GET, "/orders/%FF", 400, "UTF-8"),
        (Method::GET, "/orders/one", 404, "no order one"),
    ] {
        let answer = orders.request(method, path).send().await?;
        assert_eq!(
            (answer.status().as_u16(), answer.headers().contains_key("allow")),
            (status, status == 405)
        );
        let body: Value = answer.json().await?;
        assert!(body["error"].as_str().unwrap().contains(cause), "{path}: {body}");
    }
    for (header, value, status) in [
        ("Sec-Fetch-Site", "cross-site", 403),
        ("Origin", "http://other.example", 403),
        ("Origin", "null", 403),
        ("Origin", &orders.url, 404),
    ] {
        let from_a_page = orders.request(Method::POST, "/orders/999/cancel").header(header, value);
        assert_eq!(from_a_page.send().await?.status(), status, "{value}");
    }
    tokio::try_join!(orders.stop(), twin.stop())?;

    let orders = start(SERVERS.kafka.brokers()).await?;
    let wire = Wire::new(&SERVERS.kafka, "order.events", "app.requests").await?;
    let (id, start) = (&first.1["orderId"], wire.receive().await?);
    assert_eq!(start.saga_id, format!("order-{id}"));
    let parts: Value = serde_json::from_slice(&start.payload)?;
    assert_eq!(parts["payment"], json!({ "orderId": id, "amount": 60, "currency": "VND", "card": "tok_ok" }));

    let end = |kind| command(kind, Intent::Do, &start.saga_id, parts["order"].to_string());
    wire.send(&Envelope { app: Some("other".into()), ..end("OrderCancelled") }).await?;
    wire.send(&Envelope { reason: Some("sold out".into()), ..end("OrderRejected") }).await?;
    let path = format!("/orders/{id}");
    let ended = async || Ok(Some(orders.get(&path).await?).filter(|order| !order["endedAt"].is_null()));
    let order = wait_for("the order's end", ended).await?;
    assert_eq!((&order["status"], &order["reason"]), (&json!("REJECTED"), &json!("sold out")));
    assert_eq!(order["items"], json!([{ "sku": "A", "qty": 2, "price": 30 }]));
    orders.stop().await
}
