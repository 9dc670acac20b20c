//! What a customer orders, and its limits.

use super::prices::Wanted;
use crate::http::{Answer, Problem, check_country, check_name};
use crate::saga::Saga;
use serde::{Deserialize, Serialize};

const MAX_ITEMS: usize = 100;
const MAX_QTY: i32 = 1_000_000;

/// The body of `POST /orders`.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(super) struct Basket {
    pub(super) customer_id: String,
    pub(super) card: String,
    pub(super) items: Vec<Wanted>,
    #[serde(flatten)]
    pub(super) choices: Choices,
}

/// The fields that may be left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Choices {
    pub(super) saga: Saga,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) guest: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) phone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ship_to: Option<Destination>,
}

#[derive(Clone, Debug, Serialize, Deserialize, PartialEq)]
pub(super) struct Destination {
    pub(super) address: String,
    pub(super) country: String,
}

impl Basket {
    pub(super) fn check(&self) -> Answer<()> {
        check_name("customerId", &self.customer_id)?;
        check_name("card", &self.card)?;
        if !(1..=MAX_ITEMS).contains(&self.items.len()) {
            return Err(Problem::bad_request(format!("an order has 1 to {MAX_ITEMS} items")));
        }
        for Wanted { sku, qty } in &self.items {
            check_name("sku", sku)?;
            if !(1..=MAX_QTY).contains(qty) {
                return Err(Problem::bad_request(format!("the `qty` of {sku} must be 1 to {MAX_QTY}")));
            }
        }
        self.choices.phone.iter().try_for_each(|phone| check_name("phone", phone))?;
        match (&self.choices.ship_to, self.choices.saga) {
            (Some(to), Saga::FiveSteps) => check_name("address", &to.address).and(check_country(&to.country)),
            (None, Saga::FiveSteps) => Err(Problem::bad_request("a five-steps order needs `shipTo`")),
            (Some(_), _) => {
                Err(Problem::bad_request("only a five-steps order is shipped: leave `shipTo` out"))
            }
            (None, _) => Ok(()),
        }
    }
}
