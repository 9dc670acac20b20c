//! Recording how an order's saga ended.

use sagastream_kit::{EventHandler, Message, Result, Transaction};
use sagastream_proto::shop::Order;

pub(super) struct End {
    /// Another application's orders are not in this database.
    pub(super) app: String,
}

impl EventHandler for End {
    const TYPES: &[&str] = &["OrderConfirmed", "OrderRejected", "OrderCancelled", "OrderAbandoned"];

    async fn handle(&self, tx: &mut Transaction, events: &[&Message]) -> Result<()> {
        let mut ends = Vec::with_capacity(events.len());
        for event in
            events.iter().filter(|event| event.envelope().app.as_ref().is_none_or(|app| *app == self.app))
        {
            let status = event.kind().trim_start_matches("Order").to_uppercase();
            let reason = event.envelope().reason.as_ref().map(|reason| reason.replace('\0', "\u{fffd}"));
            ends.push((event.payload::<Order>()?.order_id, status, reason));
        }
        ends.sort_by_key(|(id, ..)| *id);
        let (ids, statuses, reasons): (Vec<_>, Vec<_>, Vec<_>) = ends.into_iter().collect();
        tx.queue(
            "UPDATE orders SET status = ended.status, reason = ended.reason, ended_at = clock_timestamp()
             FROM unnest($1::int8[], $2::text[], $3::text[]) ended (id, status, reason)
             WHERE orders.id = ended.id AND orders.ended_at IS NULL",
            [Box::new(ids), Box::new(statuses), Box::new(reasons)],
        );
        Ok(())
    }
}
