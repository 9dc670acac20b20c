//! What an operator sees and does, through the API, the command line, the console, alerts and telemetry.

// The shop's own tests use the rest of these two.
#[allow(dead_code)]
#[path = "../shop/fixture.rs"]
mod fixture;
#[allow(dead_code)]
#[path = "../shop/topics.rs"]
mod topics;

mod alerts;
mod api_actions;
mod api_lists;
mod browser;
mod cli;
mod dead_letters;
mod openapi;
mod outage;
mod participants;
mod prometheus;
mod rig;
mod tracing;
