//! The example sagas, as the services know them.

use sagastream_kit::Message;
use sagastream_proto::kinds::CANCEL_REFUSED;
use serde::{Deserialize, Serialize};

/// All that they publish on `order.events`.
pub(crate) const EVENTS: &[&str] =
    &["OrderConfirmed", "OrderRejected", "OrderCancelled", "OrderAbandoned", CANCEL_REFUSED];

/// A saga that can carry out an order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Saga {
    #[default]
    Order,
    PaymentFirst,
    FiveSteps,
}

impl Saga {
    /// As its definition spells it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Order => "order",
            Self::PaymentFirst => "payment-first",
            Self::FiveSteps => "five-steps",
        }
    }

    pub(crate) fn published(self, event: &Message) -> bool {
        event.envelope().saga.as_deref() == Some(self.name())
    }
}

pub(crate) fn saga_id(order_id: i64) -> String {
    format!("order-{order_id}")
}

/// An event's `reason`, as Postgres can store it.
pub(crate) fn reason_of(event: &Message) -> Option<String> {
    event.envelope().reason.as_ref().map(|reason| reason.replace('\0', "\u{fffd}"))
}
