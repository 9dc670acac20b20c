//! The machine and its definitions, through the public interface.

mod any_delivery;
mod conversation;
mod definitions;
mod order;
mod replies;
mod starts;
mod timeouts;
mod versions;
