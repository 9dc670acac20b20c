//! What the demo tells: three orders' stories, the audit, and what to try.

use super::screen::{heading, ticked};
use anyhow::{Context, Result};
use console::style;
use indicatif::HumanCount;
use sagastream_auditor::{Accepted, Audit, CURRENCY, Catalogue, DECLINED_CARD, Ending, GOOD_CARD};
use sagastream_proto::Timestamp;
use sagastream_stack::{Postgres, Role, Shop};
use serde::Deserialize;
use std::path::Path;

#[derive(Deserialize)]
struct Saga {
    history: Vec<Moment>,
}

#[derive(Deserialize)]
struct Moment {
    at: Timestamp,
    state: String,
    event: String,
}

/// An order, and its saga's history as the processor gave it.
pub(super) fn story(
    ending: Ending,
    it: &Accepted,
    catalogue: &Catalogue,
    saga: serde_json::Value,
) -> Result<String> {
    let Saga { history } = serde_json::from_value(saga).context("cannot read a saga's history")?;
    let title = match ending {
        Ending::Confirmed => "One that went through",
        Ending::Rejected => "One that was out of stock",
        Ending::Cancelled => "One whose card was declined",
    };
    let items: Vec<_> = it.order.items.iter().map(|line| format!("{} × {}", line.qty, line.sku)).collect();
    let basket = format!("  {}: {}, for {}", it.saga_id, items.join(", "), money(it.order.total(catalogue)));
    let mut lines = vec![heading(title), basket];
    for Moment { at, state, event } in &history {
        let time = format!("+{} ms", at.since(history[0].at).as_millis());
        lines.push(format!("  {:>8}  {:<16} {event}", style(time).dim(), style(state).cyan()));
    }
    Ok(lines.join("\n"))
}

/// What an audit without findings has shown.
pub(super) fn clean_audit(audit: &Audit) -> String {
    let [confirmed, rejected, cancelled] = Ending::ALL.map(|ending| audit.ended(ending));
    let (charged, sold) = (money(audit.net_charged), HumanCount(audit.items_sold.unsigned_abs()));
    [
        heading("Auditing three databases and the gateway simulator's ledger"),
        ticked("Every accepted order ended, and as it should have"),
        ticked(&format!(
            "The {confirmed} confirmed were each charged once, the right amount: {charged} in all"
        )),
        ticked(&format!("The other {} have no net charge, and hold no stock", rejected + cancelled)),
        ticked(&format!("Stock adds up, and none is negative: {sold} items sold")),
        heading(&audit.to_string()),
    ]
    .join("\n")
}

/// The running shop's addresses, and commands that work on it.
pub(super) fn invitation(shop: &Shop, own_postgres: Option<&Postgres>, logs: &Path) -> String {
    let plan = shop.plan();
    let mut lines = vec![heading("Still running, until Ctrl-C")];
    let mut row = |name: &str, place: String| lines.push(format!("  {name:<18} {place}"));
    for &role in plan.roles() {
        row(role.name(), shop.url(role));
    }
    row("kafka", plan.brokers.clone());
    // A password is shown only if the demo made it up.
    row("postgres", own_postgres.map_or(plan.database.to_string(), |own| own.server().url_of("postgres")));
    row("logs", logs.display().to_string());

    let (orders, processor, next) = (shop.url(Role::Orders), shop.url(Role::Processor), super::ORDERS + 1);
    let body = format!(
        r#"{{"customerId": "me", "card": "{GOOD_CARD}", "items": [{{"sku": "SKU-100", "qty": 2}}]}}"#
    );
    lines.extend([
        heading("Place and cancel orders, watch them live and break the gateway, on the shop's page"),
        format!("  {orders}/"),
        heading("Or place an order here, then follow it by the ids in the answer"),
        format!("  curl {orders}/orders -d '{body}'"),
        format!("  curl {orders}/orders/{next}"),
        format!("  curl {processor}/api/v1/sagas/order-{next}"),
        format!("\n  SKU-000 is out of stock, and the card {DECLINED_CARD} is declined."),
    ]);
    lines.join("\n")
}

fn money(amount: i64) -> String {
    format!("{} {CURRENCY}", HumanCount(amount.unsigned_abs()))
}
