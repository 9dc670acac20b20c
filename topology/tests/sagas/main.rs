//! The machine and its definitions, through the public interface.

mod backlog;
mod cancels;
mod cast;
mod definitions;
mod explanations;
mod incidents;
mod operators;
mod order;
mod replies;
mod shapes;
mod starts;
mod timeouts;
mod versions;
