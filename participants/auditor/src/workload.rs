//! The standard stream of orders.

use crate::{Article, Catalogue, DECLINED_CARD, Ending, GOOD_CARD, Line, Order};
use std::time::Duration;

const SKUS: usize = 1_000;

/// The first so many SKUs have no stock.
const SOLD_OUT_SKUS: usize = 10;

/// More than any run sells, so that how an order ends never depends on the others.
const SUPPLY: i64 = 10_000_000;

/// A cancel follows its order by up to this, which is a few times a saga's life, so that cancels meet
/// every state.
const MAX_CANCEL_PAUSE_MS: u64 = 100;

/// Endless orders of 1 to 3 lines over 1,000 SKUs. Of every 20, one has a line that is out of stock,
/// one has a card that is declined, and 18 should be confirmed. The same seed gives the same orders.
#[derive(Debug)]
pub struct Workload {
    random: fastrand::Rng,
    made: u64,
    cancel_percent: u8,
    under_faults: bool,
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), made: 0, cancel_percent: 0, under_faults: false }
    }

    /// Has so many in a hundred of the orders cancelled. Each may then end cancelled, or as it would have.
    pub fn cancelling(self, percent: u8) -> Self {
        Self { cancel_percent: percent, ..self }
    }

    /// Lets any order end cancelled, as one does whose step meets its deadline in an outage.
    pub fn under_faults(self) -> Self {
        Self { under_faults: true, ..self }
    }

    /// What the shop must be stocked with.
    pub fn catalogue() -> Catalogue {
        let article = |number: usize| Article {
            price: 10_000 + 500 * number as i64,
            supply: if number < SOLD_OUT_SKUS { 0 } else { SUPPLY },
        };
        (0..SKUS).map(|number| (Self::sku(number), article(number))).collect()
    }

    /// From 0 to 999. The first ten are sold out.
    pub fn sku(number: usize) -> String {
        format!("SKU-{number:03}")
    }

    fn lines_in_stock(&mut self) -> Vec<Line> {
        let count = self.random.usize(1..=3);
        let mut lines: Vec<Line> = Vec::with_capacity(count);
        while lines.len() < count {
            let sku = Self::sku(self.random.usize(SOLD_OUT_SKUS..SKUS));
            if lines.iter().all(|line| line.sku != sku) {
                lines.push(Line { sku, qty: self.random.i64(1..=3) });
            }
        }
        lines
    }
}

impl Iterator for Workload {
    type Item = Order;

    fn next(&mut self) -> Option<Order> {
        self.made += 1;
        let mut items = self.lines_in_stock();
        let (card, should_end): (_, &[_]) = match self.made % 20 {
            2 => {
                // Only one line is short, so the audit sees whether the others were left reserved.
                let short = self.random.usize(..items.len());
                items[short].sku = Self::sku(self.random.usize(..SOLD_OUT_SKUS));
                (GOOD_CARD, &[Ending::Rejected])
            }
            3 => (DECLINED_CARD, &[Ending::Cancelled]),
            _ => (GOOD_CARD, &[Ending::Confirmed]),
        };
        let customer_id = format!("customer-{}", self.random.u32(1..=10_000));
        let mut order = Order { customer_id, card, items, should_end, ..Order::default() };
        if self.cancel_percent > 0 && self.random.u8(..100) < self.cancel_percent {
            order.cancel_after = Some(Duration::from_millis(self.random.u64(..=MAX_CANCEL_PAUSE_MS)));
        }
        if self.under_faults || order.cancel_after.is_some() {
            order.should_end = match should_end {
                [Ending::Confirmed] => &[Ending::Confirmed, Ending::Cancelled],
                [Ending::Rejected] => &[Ending::Rejected, Ending::Cancelled],
                _ => should_end,
            };
        }
        Some(order)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn nine_orders_in_ten_can_be_confirmed_and_the_rest_split_evenly() {
        let catalogue = Workload::catalogue();
        let orders: Vec<Order> = Workload::new(1).take(20_000).collect();
        for order in &orders {
            let short = order.items.iter().any(|line| catalogue[&line.sku].supply < line.qty);
            assert_eq!(short, order.should_end == [Ending::Rejected]);
            assert_eq!(order.card == DECLINED_CARD, order.should_end == [Ending::Cancelled]);
        }
        let count = |ending| orders.iter().filter(|order| order.should_end == [ending]).count();
        assert_eq!(Ending::ALL.map(count), [18_000, 1_000, 1_000]);

        let sizes: BTreeSet<_> = orders.iter().map(|order| order.items.len()).collect();
        let skus: BTreeSet<_> = orders.iter().flat_map(|order| &order.items).map(|line| &line.sku).collect();
        assert_eq!((sizes, skus.len()), (BTreeSet::from([1, 2, 3]), 1_000));
    }
}
