//! Drives a running participant through the protocol, and reports what it gets wrong.
//!
//! A [`Trial`] has a case for each cell of the protocol's table that the step can reach. A case is a saga of
//! its own: it brings a row about, sends the cell's command, and sends a `do` to see what the row became.
//! Every expected answer comes from [`sagastream_proto::protocol`].

mod case;
mod command;
mod effect;
mod fault;
mod report;
mod row;
mod sample;
mod session;
mod trial;
mod wire;

pub use report::Report;
pub use sample::Sample;
pub use trial::{Settings, Trial};
