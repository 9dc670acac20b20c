//! Holding funds on a card, until they are captured or released.

use super::gateway::Gateway;
use sagastream_kit::{Found, Message, Outcome, OutsideStep, Result, Transaction, Types};
use sagastream_proto::shop::Payment;

pub(super) struct HoldFunds(pub(super) Gateway);

impl OutsideStep for HoldFunds {
    fn types(&self) -> Types {
        Types {
            commands: &["HoldFunds", "ReleaseFunds"],
            applied: "FundsHeld",
            refused: "PaymentFailed",
            blocked: "FundsReleased",
            undone: "FundsReleased",
        }
    }

    fn check(&self, command: &Message) -> Result<()> {
        command.payload::<Payment>().map(drop)
    }

    async fn apply(&self, command: &Message) -> Result<Outcome> {
        self.0.hold(command).await
    }

    async fn look_up(&self, command: &Message) -> Result<Found> {
        self.0.look_up(command).await
    }

    async fn void(&self, command: &Message) -> Result<Found> {
        self.0.void(command).await
    }

    async fn undo(&self, command: &Message) -> Result<()> {
        self.0.release(command).await
    }

    /// No money has moved, so there is nothing for the books.
    async fn record(&self, _: &mut Transaction, _: &[(&Message, &[u8])], _: &[&Message]) -> Result<()> {
        Ok(())
    }
}
