//! What an audit can find.

use std::fmt;

/// A way in which books are wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// An accepted order has no row of its own.
    Lost,
    /// The books hold something that nobody ordered or supplied.
    Stray,
    NotEnded,
    /// An operator gave the order's saga up, so it is neither done nor undone.
    Abandoned,
    WrongEnding,
    /// A cancel was taken and the order confirmed with no refusal shown, or was too late and the order undone.
    CancelMisanswered,
    /// A hold on a card was neither captured nor released.
    FundsStillHeld,
    /// A confirmed order has no charge, or it was refunded.
    NotCharged,
    ChargedTwice,
    WrongAmount,
    /// An order that is not confirmed has a net charge.
    MoneyNotReturned,
    /// A refund returns something other than one earlier charge of its key, or returns it again.
    WrongRefund,
    /// The payment service's records differ from the gateway's ledger.
    PaymentsDisagree,
    /// A confirmed order was not sold exactly its items.
    StockNotSold,
    /// Stock is held or sold for no confirmed order.
    StockNotReleased,
    StockNegative,
    /// A SKU's counts differ from its supply, or from the confirmed orders.
    StockDoesNotAddUp,
}

/// What a finding is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Order(i64),
    Sku(String),
}

/// One fault in one place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub subject: Subject,
    pub fault: Fault,
    /// Continues a sentence that begins with the subject.
    pub detail: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::Order(id) => write!(out, "order {id} {}", self.detail),
            Subject::Sku(sku) => write!(out, "{sku} {}", self.detail),
        }
    }
}
