//! What the benchmarks share: the workload, a running processor, and CPU and memory accounts.

mod driver;
mod instance;
mod ledger;
mod meter;
mod order;
mod shape;

pub use driver::{Driver, Load, Play, Script};
pub use instance::{Instance, Launch};
pub use ledger::{Input, Ledger, Window};
pub use meter::Meter;
pub use order::{Fate, Order};
pub use shape::Shape;
