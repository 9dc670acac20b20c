//! The reference shop: orders, inventory and payment on the participant kit, and a gateway simulator.

mod command;
mod gateway_simulator;
mod group_commit;
mod http;
mod inventory;
mod orders;
mod payment;

pub use command::Command;
