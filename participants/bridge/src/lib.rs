//! A participant that carries out a saga's steps by calling an existing HTTP API, as a file describes.

mod answer;
mod client;
mod field;
mod file;
mod ledger;
mod plan;
mod reader;
mod request;
mod secrets;
mod serve;
mod step;
mod template;

pub use plan::Bridge;
