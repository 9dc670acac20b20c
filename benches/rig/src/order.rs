//! The workload: each order is a pure function of its number.

use std::fmt::Write;

const SKUS: u64 = 1_000;

#[derive(Clone, Copy)]
pub struct Order(pub u64);

/// What becomes of an order that meets no timeout: of twenty, one is out of stock and one is declined.
#[derive(Clone, Copy)]
pub enum Fate {
    Confirmed,
    OutOfStock,
    Declined,
}

impl Order {
    pub fn of_saga(saga_id: &str) -> Option<Self> {
        saga_id.rsplit_once('-')?.1.parse().ok().map(Self)
    }

    /// Ids are unordered, as real ones are, and end in the order's number.
    pub fn saga_id(self) -> String {
        format!("{:016x}-{}", self.random(9), self.0)
    }

    /// A version 4 UUID, for the order's `nth` input.
    pub fn message_id(self, nth: u64) -> String {
        let (a, b) = (self.random(16 + 2 * nth), self.random(17 + 2 * nth));
        let (first, second, third) = (a >> 32, a as u16, (a >> 16) & 0xfff);
        format!("{first:08x}-{second:04x}-4{third:03x}-8{:03x}-{:012x}", b >> 52, b << 16 >> 16)
    }

    pub fn fate(self) -> Fate {
        match self.0 % 20 {
            0 => Fate::OutOfStock,
            10 => Fate::Declined,
            _ => Fate::Confirmed,
        }
    }

    /// The payload of the start.
    pub fn parts(self) -> String {
        let (order, stock, payment) = (self.order_part(), self.stock_part(), self.payment_part());
        format!(r#"{{"order":{order},"stock":{stock},"payment":{payment}}}"#)
    }

    pub fn order_part(self) -> String {
        format!(r#"{{"orderId":{},"customerId":"{:016x}"}}"#, self.0, self.customer())
    }

    pub fn stock_part(self) -> String {
        let mut part = format!(r#"{{"orderId":{},"items":["#, self.0);
        for (line, (sku, qty)) in self.items().enumerate() {
            let comma = if line == 0 { "" } else { "," };
            let _ = write!(part, r#"{comma}{{"sku":"SKU-{sku:04}","qty":{qty}}}"#);
        }
        part + "]}"
    }

    pub fn payment_part(self) -> String {
        format!(r#"{{"orderId":{},"amount":{},"currency":"VND"}}"#, self.0, self.amount())
    }

    pub(crate) fn customer(self) -> u64 {
        self.random(0)
    }

    /// The number of each SKU, and its quantity.
    pub(crate) fn items(self) -> impl Iterator<Item = (u64, u64)> {
        let item = move |line| (self.random(2 + line) % SKUS, 1 + self.random(5 + line) % 3);
        (0..=self.random(1) % 3).map(item)
    }

    pub(crate) fn amount(self) -> u64 {
        500 + self.random(8) % 10_000
    }

    /// SplitMix64.
    fn random(self, stream: u64) -> u64 {
        let z = (self.0 << 6 | stream).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }
}
