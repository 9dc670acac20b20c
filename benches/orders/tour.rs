//! Each example saga, mixes of orders that stress one thing, and each way to write a participant.

use crate::{Args, bridge, handlers, table};
use anyhow::Result;
use sagastream_auditor::{Ending, Line, Order, Pace, Workload};
use sagastream_stack::Extent;
use serde_json::json;

/// Makes a case's order of the standard workload's order with this number, or leaves it out.
type Mix = fn(usize, Order) -> Option<Order>;

/// Each with its orders in flight, which are fewer where an order costs more, so that no step meets its deadline.
const CASES: [(&str, u32, Mix); 6] = [
    ("order", 3000, |_, order| Some(order)),
    ("payment-first", 2000, |_, order| Some(on_saga("payment-first", order))),
    ("five-steps", 500, five_steps),
    ("half fail", 3000, half_fail),
    ("one SKU", 3000, |_, order| Some(with_skus(999..1000, order))),
    ("50 lines", 1000, |number, order| Some(with_skus(10 + number % 900..60 + number % 900, order))),
];

pub(crate) async fn run(args: &Args) -> Result<()> {
    let (seconds, mut phases) = (args.seconds.unwrap_or(5), Vec::new());
    let extent = Extent::Whole {
        payment_first: include_str!("../../topology/sagas/payment-first.toml").into(),
        five_steps: include_str!("../../topology/sagas/five-steps.toml").into(),
    };
    let (mut trial, mut workload) = (args.start(extent).await?, Workload::new(1));
    trial.run(workload.by_ref(), Pace::Rate(200), args.warm_up).await?;
    table::heading("orders");
    for (name, in_flight, mix) in CASES {
        let orders = workload.by_ref().enumerate().filter_map(|(number, order)| mix(number, order));
        let measured = trial.run(orders, Pace::InFlight(in_flight), seconds).await?;
        table::row(name, measured.rate(), &measured.latencies);
        phases.push((name, measured));
    }
    table::cpu(&phases);
    println!("\n{}", trial.audit().await?);
    trial.shop.stop().await?;

    table::heading("commands");
    handlers::time(&trial.kafka, &trial.postgres, seconds).await?;
    bridge::time(&trial.folder, &trial.kafka, &trial.postgres, seconds).await?;
    println!("\nEvery command had one effect and one answer.");
    Ok(())
}

fn on_saga(saga: &str, mut order: Order) -> Order {
    order.choices.insert("saga".into(), saga.into());
    order
}

fn five_steps(number: usize, mut order: Order) -> Option<Order> {
    // A customer may have only one such order open.
    order.customer_id = format!("member-{number}");
    order.choices.insert("phone".into(), "555-0100".into());
    order.choices.insert("shipTo".into(), json!({ "address": "1 Example Street", "country": "VN" }));
    order.enters_password = order.should_end != [Ending::Rejected];
    Some(on_saga("five-steps", order))
}

/// Leaves a quarter out of stock, and a quarter declined.
fn half_fail(number: usize, order: Order) -> Option<Order> {
    (order.should_end != [Ending::Confirmed] || number.is_multiple_of(9)).then_some(order)
}

/// One of each, unless the order is one that must find no stock.
fn with_skus(numbers: std::ops::Range<usize>, mut order: Order) -> Order {
    if order.should_end != [Ending::Rejected] {
        order.items = numbers.map(|number| Line { sku: Workload::sku(number), qty: 1 }).collect();
    }
    order
}
