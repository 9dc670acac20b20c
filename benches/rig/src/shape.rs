//! An order's payloads in either encoding, and of any size.

use crate::Order;
use sagastream_proto::{Encoding, join_parts, shop};
use std::sync::LazyLock;

const FILLER_POOL_BYTES: usize = 8 << 20;

/// Random letters and digits, far more than a compressor looks back over.
static FILLER: LazyLock<String> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    std::iter::repeat_with(|| random.alphanumeric()).take(FILLER_POOL_BYTES).collect()
});

/// Both encodings carry the same content. The default is the workload as it is, in JSON.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    pub encoding: Encoding,
    /// Added to the customer's id in the part `order`, which a saga keeps until it is sent in the outcome.
    pub filler_bytes: usize,
}

impl Shape {
    /// The workload as it is, whose three parts have 45 to 110 bytes each in JSON.
    pub const fn small(encoding: Encoding) -> Self {
        Self { encoding, filler_bytes: 0 }
    }

    pub const fn large(encoding: Encoding) -> Self {
        Self { encoding, filler_bytes: 100_000 }
    }

    pub fn size(self) -> String {
        if self.filler_bytes == 0 { "small".into() } else { format!("{} kB", self.filler_bytes / 1000) }
    }

    /// The payload of the start.
    pub fn parts(self, order: Order) -> Vec<u8> {
        let parts = [self.order_part(order), self.stock_part(order), self.payment_part(order)];
        join_parts(self.encoding, &[("order", &parts[0]), ("stock", &parts[1]), ("payment", &parts[2])])
    }

    pub(crate) fn order_part(self, order: Order) -> Vec<u8> {
        match self.encoding {
            Encoding::Json => {
                let mut part = order.order_part();
                part.insert_str(part.len() - r#""}"#.len(), self.filler(order));
                part.into_bytes()
            }
            Encoding::Protobuf => self.encoding.write(&shop::Order {
                order_id: order.0.cast_signed(),
                customer_id: format!("{:016x}{}", order.customer(), self.filler(order)),
                ..shop::Order::default()
            }),
        }
    }

    pub(crate) fn stock_part(self, order: Order) -> Vec<u8> {
        let item = |(sku, qty)| shop::Item { sku: format!("SKU-{sku:04}"), qty: qty as i32 };
        match self.encoding {
            Encoding::Json => order.stock_part().into_bytes(),
            Encoding::Protobuf => self.encoding.write(&shop::Stock {
                order_id: order.0.cast_signed(),
                items: order.items().map(item).collect(),
            }),
        }
    }

    pub(crate) fn payment_part(self, order: Order) -> Vec<u8> {
        match self.encoding {
            Encoding::Json => order.payment_part().into_bytes(),
            Encoding::Protobuf => self.encoding.write(&shop::Payment {
                order_id: order.0.cast_signed(),
                amount: order.amount().cast_signed(),
                currency: "VND".into(),
                ..shop::Payment::default()
            }),
        }
    }

    fn filler(self, order: Order) -> &'static str {
        if self.filler_bytes == 0 {
            return "";
        }
        &FILLER[order.customer() as usize % (FILLER_POOL_BYTES - self.filler_bytes)..][..self.filler_bytes]
    }
}
