//! The payment service: charges a card through a gateway, once for each step.

mod gateway;

use crate::http::is_name;
use gateway::{Gateway, Verdict};
use sagastream_kit::{Error, Found, Message, Outcome, OutsideStep, Result, Transaction, Types};
use sagastream_proto::shop::{Payment, Receipt};

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

pub(crate) struct Charge(Gateway);

impl Charge {
    pub(crate) fn new(gateway: &reqwest::Url) -> anyhow::Result<Self> {
        Gateway::new(gateway).map(Self)
    }
}

fn found(command: &Message, verdict: Verdict) -> Found {
    match verdict {
        Verdict::Charge { charge_id } => {
            Found::Outcome(Outcome::applied_with(command, &Receipt { charge_id }))
        }
        Verdict::Decline => Found::Outcome(Outcome::Refused("the card was declined".into())),
        Verdict::Void | Verdict::Refund => Found::Barred,
        Verdict::None => Found::Nothing,
    }
}

impl OutsideStep for Charge {
    fn types(&self) -> Types {
        Types {
            commands: &["ChargePayment", "QueryPayment", "CancelPayment", "RefundPayment"],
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
        let payment: Payment = command.payload()?;
        if payment.amount < 0 || !is_name(&payment.currency) || !is_name(&payment.card) {
            return Ok(Outcome::Refused(
                "a payment needs a `card`, a `currency` and an `amount` of 0 or more".into(),
            ));
        }
        match found(command, self.0.charge(&command.step_key(), &payment).await?) {
            Found::Outcome(outcome) => Ok(outcome),
            Found::Barred => Ok(Outcome::Refused("the payment was cancelled at the gateway".into())),
            Found::Nothing => Err(Error::unavailable("the gateway has no outcome for the charge")),
        }
    }

    async fn look_up(&self, command: &Message) -> Result<Found> {
        Ok(found(command, self.0.look_up(&command.step_key()).await?))
    }

    async fn void(&self, command: &Message) -> Result<Found> {
        Ok(found(command, self.0.void(&command.step_key(), &command.payload()?).await?))
    }

    async fn undo(&self, command: &Message) -> Result<()> {
        self.0.refund(&command.step_key()).await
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
