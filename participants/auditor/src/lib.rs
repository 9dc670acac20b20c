//! Places a known workload on the reference shop, and audits its books.
//!
//! The auditor shares no code with what it audits. It knows the catalogue, what was ordered and how each
//! order should end, and compares that with the three services' databases and the gateway simulator's
//! ledger.

mod access;
mod audit;
mod books;
mod fault;
mod latency;
mod load;
mod order;
mod storefront;
mod workload;

pub use access::{Access, connect};
pub use audit::{Audit, audit};
pub use books::Books;
pub use fault::{Fault, Finding, Subject};
pub use latency::Latencies;
pub use load::{Pace, Progress, Run, run_load};
pub use order::{
    Accepted, Article, CURRENCY, CancelAnswer, Catalogue, DECLINED_CARD, Ending, GOOD_CARD, LATE_CARD, Line,
    Order,
};
pub use storefront::Storefront;
pub use workload::Workload;
