//! Charging a card or capturing a hold, once for each step. The two share their other commands, so they
//! are one step here.

use super::earlier_result;
use super::gateway::Gateway;
use sagastream_kit::{Error, Found, Message, Outcome, OutsideStep, Result, Transaction, Types};
use sagastream_proto::shop::{Hold, Payment, Receipt};

pub(super) struct Charge(pub(super) Gateway);

impl OutsideStep for Charge {
    fn types(&self) -> Types {
        Types {
            commands: &["ChargePayment", "CaptureFunds", "QueryPayment", "CancelPayment", "RefundPayment"],
            applied: "PaymentCaptured",
            refused: "PaymentFailed",
            blocked: "PaymentCancelled",
            undone: "PaymentRefunded",
        }
    }

    fn check(&self, command: &Message) -> Result<()> {
        command.payload::<Payment>().map(drop)
    }

    async fn apply(&self, command: &Message) -> Result<Outcome> {
        if command.kind() != "CaptureFunds" {
            return self.0.charge(command, None).await;
        }
        match earlier_result(command, "hold") {
            Some(Hold { key }) if !key.is_empty() => self.0.charge(command, Some(&key)).await,
            _ => Ok(Outcome::Refused("a capture needs the result of the step `hold`".into())),
        }
    }

    async fn look_up(&self, command: &Message) -> Result<Found> {
        self.0.look_up(command).await
    }

    async fn void(&self, command: &Message) -> Result<Found> {
        self.0.void(command).await
    }

    async fn undo(&self, command: &Message) -> Result<()> {
        self.0.refund(command).await
    }

    async fn record(
        &self,
        tx: &mut Transaction,
        applied: &[(&Message, &[u8])],
        undone: &[&Message],
    ) -> Result<()> {
        if !applied.is_empty() {
            let rows = applied.iter().map(|(command, receipt)| {
                let Payment { order_id, amount, currency, .. } = command.payload()?;
                let Receipt { charge_id } =
                    command.envelope().encoding.read(receipt).map_err(Error::failed)?;
                Ok((command.step_key(), order_id, amount, currency, charge_id))
            });
            let (keys, orders, amounts, currencies, charges): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
                rows.collect::<Result<_>>()?;
            tx.queue(
                "INSERT INTO payments
                 SELECT * FROM unnest($1::text[], $2::int8[], $3::int8[], $4::text[], $5::text[])",
                [
                    Box::new(keys),
                    Box::new(orders),
                    Box::new(amounts),
                    Box::new(currencies),
                    Box::new(charges),
                ],
            );
        }
        if !undone.is_empty() {
            let keys: Vec<_> = undone.iter().map(|command| command.step_key()).collect();
            tx.queue("UPDATE payments SET state = 'refunded' WHERE key = ANY ($1)", [Box::new(keys)]);
        }
        Ok(())
    }
}
