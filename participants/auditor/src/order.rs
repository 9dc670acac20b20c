//! What is on sale, what was ordered, and how it should end.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::time::Duration;

/// The currency of every price.
pub const CURRENCY: &str = "VND";

/// A card that the gateway simulator charges.
pub const GOOD_CARD: &str = "tok_ok";

/// A card that the gateway simulator declines.
pub const DECLINED_CARD: &str = "tok_declined";

/// A card whose charge times out, and is made only when the gateway simulator is told to capture it.
pub const LATE_CARD: &str = "tok_late";

/// What is on sale, by SKU.
pub type Catalogue = BTreeMap<String, Article>;

#[derive(Clone, Copy, Debug)]
pub struct Article {
    /// In the smallest unit of [`CURRENCY`].
    pub price: i64,
    /// The stock before the first order.
    pub supply: i64,
}

/// An order's final status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Confirmed,
    /// Out of stock.
    Rejected,
    /// Undone, as after a declined card.
    Cancelled,
}

impl Ending {
    pub const ALL: [Self; 3] = [Self::Confirmed, Self::Rejected, Self::Cancelled];

    /// As the order service spells it.
    pub fn status(self) -> &'static str {
        match self {
            Self::Confirmed => "CONFIRMED",
            Self::Rejected => "REJECTED",
            Self::Cancelled => "CANCELLED",
        }
    }

    pub(crate) fn from_status(status: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|ending| ending.status() == status)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub sku: String,
    pub qty: i64,
}

/// An order to place. It serialises to the body of `POST /orders`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub customer_id: String,
    pub card: &'static str,
    pub items: Vec<Line>,
    /// The body's optional fields, such as `saga`.
    #[serde(flatten)]
    pub choices: Map<String, Value>,
    /// How long after its acceptance the customer cancels it.
    #[serde(skip)]
    pub cancel_after: Option<Duration>,
    /// The customer waits for a one-time password, and enters it.
    #[serde(skip)]
    pub enters_password: bool,
    /// The endings that are right. There is just one, unless the order is in a race.
    #[serde(skip)]
    pub should_end: &'static [Ending],
}

impl Order {
    /// What it costs. Panics if a SKU is not in the catalogue.
    pub fn total(&self, catalogue: &Catalogue) -> i64 {
        self.items.iter().map(|line| line.qty * catalogue[&line.sku].price).sum()
    }
}

/// An order that the shop answered with 202.
#[derive(Clone, Debug)]
pub struct Accepted {
    pub order_id: i64,
    pub saga_id: String,
    pub order: Order,
    /// What the shop said, if the order was cancelled.
    pub cancel: Option<CancelAnswer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CancelAnswer {
    /// 202: the order is undone, or else shows that the cancel was refused.
    Taken,
    /// 409: the order goes through.
    TooLate,
}
