//! The reference shop: six services on the participant kit, a page, and a gateway simulator.

mod command;
mod gateway_simulator;
mod group_commit;
mod http;
mod inventory;
mod loyalty;
mod notifications;
mod orders;
mod page;
mod payment;
mod saga;
mod shipping;

pub use command::Command;
