//! The five-step saga's first step. Such an order holds stock for minutes before it is paid, so a
//! customer may have only one open.

use sagastream_kit::{Message, Outcome, Result, Step, Transaction, Types};
use sagastream_proto::shop::Order;

pub(super) struct Open;

impl Step for Open {
    fn types(&self) -> Types {
        Types {
            commands: &["OpenOrder", "CloseOrder"],
            applied: "OrderOpened",
            refused: "OrderRefused",
            blocked: "OrderClosed",
            undone: "OrderClosed",
        }
    }

    async fn apply(&self, tx: &mut Transaction, command: &Message) -> Result<Outcome> {
        let Order { order_id, customer_id, .. } = command.payload()?;
        // An order's end closes it, so one that is opened after its end would stay open.
        let order =
            tx.query("SELECT ended_at IS NOT NULL FROM orders WHERE id = $1 FOR SHARE", &[&order_id]).await?;
        if order.first().is_some_and(|row| row.get(0)) {
            return Ok(Outcome::Refused("the order has ended".into()));
        }
        let sql = "INSERT INTO open_orders VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(match tx.execute(sql, &[&order_id, &customer_id]).await? {
            0 => Outcome::Refused(format!("{customer_id} has another order open: finish or cancel it first")),
            _ => Outcome::applied(),
        })
    }

    async fn undo(&self, tx: &mut Transaction, command: &Message) -> Result<()> {
        close(tx, vec![command.payload::<Order>()?.order_id]);
        Ok(())
    }
}

pub(super) fn close(tx: &mut Transaction, order_ids: Vec<i64>) {
    tx.queue("DELETE FROM open_orders WHERE order_id = ANY ($1)", [Box::new(order_ids)]);
}
