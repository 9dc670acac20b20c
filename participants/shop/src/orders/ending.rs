//! Recording how an order's saga ended, and that it refused a cancel.

use super::opening;
use crate::saga::{EVENTS, Saga, reason_of};
use sagastream_kit::{EventHandler, Message, Result, Transaction};
use sagastream_proto::kinds::CANCEL_REFUSED;
use sagastream_proto::shop::Order;

pub(super) struct End {
    /// Another application's orders are not in this database.
    pub(super) app: String,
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
        ends.sort_by_key(|(id, ..)| *id);
        let (ids, statuses, reasons): (Vec<_>, Vec<_>, Vec<_>) = ends.into_iter().collect();
        tx.queue(
            "UPDATE orders SET status = ended.status, reason = ended.reason, ended_at = clock_timestamp()
             FROM unnest($1::int8[], $2::text[], $3::text[]) ended (id, status, reason)
             WHERE orders.id = ended.id AND orders.ended_at IS NULL",
            [Box::new(ids), Box::new(statuses), Box::new(reasons)],
        );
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
