//! The workload: each order is a pure function of its number.

const SKUS: u64 = 1_000;

#[derive(Clone, Copy)]
pub(crate) struct Order(pub u64);

/// What becomes of an order that meets no timeout: of twenty, one is out of stock and one is declined.
#[derive(Clone, Copy)]
pub(crate) enum Fate {
    Confirmed,
    OutOfStock,
    Declined,
}

impl Order {
    pub(crate) fn of_saga(saga_id: &str) -> Option<Self> {
        saga_id.rsplit_once('-')?.1.parse().ok().map(Self)
    }

    /// Ids are unordered, as real ones are, and end in the order's number.
    pub(crate) fn saga_id(self) -> String {
        format!("{:016x}-{}", self.random(9), self.0)
    }

    /// Of the order's `nth` input, and as long and as random as a UUID.
    pub(crate) fn message_id(self, nth: u64) -> String {
        format!("{:016x}{:016x}-{nth:03}", self.random(16 + 2 * nth), self.random(17 + 2 * nth))
    }

    pub(crate) fn fate(self) -> Fate {
        match self.0 % 20 {
            0 => Fate::OutOfStock,
            10 => Fate::Declined,
            _ => Fate::Confirmed,
        }
    }

    /// The payload of the start.
    pub(crate) fn parts(self) -> String {
        let (order, stock, payment) = (self.order_part(), self.stock_part(), self.payment_part());
        format!(r#"{{"order":{order},"stock":{stock},"payment":{payment}}}"#)
    }

    pub(crate) fn order_part(self) -> String {
        format!(r#"{{"orderId":{},"customerId":"{:016x}"}}"#, self.0, self.random(0))
    }

    pub(crate) fn stock_part(self) -> String {
        let item = |line| {
            let (sku, qty) = (self.random(2 + line) % SKUS, 1 + self.random(5 + line) % 3);
            format!(r#"{{"sku":"SKU-{sku:04}","qty":{qty}}}"#)
        };
        let items: Vec<String> = (0..=self.random(1) % 3).map(item).collect();
        format!(r#"{{"orderId":{},"items":[{}]}}"#, self.0, items.join(","))
    }

    pub(crate) fn payment_part(self) -> String {
        format!(r#"{{"orderId":{},"amount":{},"currency":"VND"}}"#, self.0, 500 + self.random(8) % 10_000)
    }

    /// SplitMix64.
    fn random(self, stream: u64) -> u64 {
        let z = (self.0 << 6 | stream).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }
}
