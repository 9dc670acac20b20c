//! Recording how an order's saga ended, and that it refused a cancel.

use super::opening;
use crate::saga::{EVENTS, Saga, reason_of};
use prometheus::{HistogramOpts, HistogramVec};
use sagastream_kit::telemetry::register;
use sagastream_kit::{EventHandler, Message, Metrics, Result, Transaction};
use sagastream_proto::kinds::CANCEL_REFUSED;
use sagastream_proto::shop::Order;

/// From an idle shop to an order that waits for its password.
const LATENCY_SECONDS: [f64; 14] =
    [0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0, 600.0];

pub(super) struct End {
    /// Another application's orders are not in this database.
    app: String,
    latency: HistogramVec,
}

impl End {
    pub(super) fn new(app: String, metrics: &Metrics) -> Self {
        let options =
            HistogramOpts::new("shop_order_seconds", "From POST /orders to the order's final state.");
        let latency = HistogramVec::new(options.buckets(LATENCY_SECONDS.into()), &["status"]);
        Self { app, latency: register(metrics.registry(), latency) }
    }

    /// Each is an order's id, its status and the reason. An order ends once.
    async fn record(&self, tx: &mut Transaction, mut ends: Vec<(i64, String, Option<String>)>) -> Result<()> {
        ends.sort_by_key(|(id, ..)| *id);
        let (ids, statuses, reasons): (Vec<_>, Vec<_>, Vec<_>) = ends.into_iter().collect();
        let sql =
            "UPDATE orders SET status = ended.status, reason = ended.reason, ended_at = clock_timestamp()
                   FROM unnest($1::int8[], $2::text[], $3::text[]) ended (id, status, reason)
                   WHERE orders.id = ended.id AND orders.ended_at IS NULL
                   RETURNING orders.status, date_part('epoch', ended_at - placed_at)";
        let (ended, latency) = (tx.query(sql, &[&ids, &statuses, &reasons]).await?, self.latency.clone());
        tx.after_commit(move || {
            for order in ended {
                latency.with_label_values(&[order.get::<_, &str>(0)]).observe(order.get(1));
            }
        });
        Ok(())
    }
}

impl EventHandler for End {
    const TYPES: &[&str] = EVENTS;

    async fn handle(&self, tx: &mut Transaction, events: &[&Message]) -> Result<()> {
        let (mut ends, mut refusals, mut opened) = (Vec::with_capacity(events.len()), Vec::new(), Vec::new());
        for event in
            events.iter().filter(|event| event.envelope().app.as_ref().is_none_or(|app| *app == self.app))
        {
            let id = event.payload::<Order>()?.order_id;
            if event.kind() == CANCEL_REFUSED {
                refusals.push((id, reason_of(event)));
            } else {
                ends.push((id, event.kind().trim_start_matches("Order").to_uppercase(), reason_of(event)));
                opened.extend(Saga::FiveSteps.published(event).then_some(id));
            }
        }
        self.record(tx, ends).await?;
        if !refusals.is_empty() {
            let (ids, reasons): (Vec<_>, Vec<_>) = refusals.into_iter().unzip();
            tx.queue(
                "UPDATE orders SET cancel = 'REFUSED', cancel_refusal = refused.reason
                 FROM unnest($1::int8[], $2::text[]) refused (id, reason) WHERE orders.id = refused.id",
                [Box::new(ids), Box::new(reasons)],
            );
        }
        if !opened.is_empty() {
            opening::close(tx, opened);
        }
        Ok(())
    }
}
