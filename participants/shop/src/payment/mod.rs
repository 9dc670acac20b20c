//! The payment service: charges cards and holds funds through a gateway, and checks one-time passwords.

mod charges;
mod gateway;
mod holds;
mod passwords;

use axum::Router;
use gateway::Gateway;
use sagastream_kit::{Database, Message, Service};
use serde::de::DeserializeOwned;

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

pub(crate) fn assemble(
    service: Service,
    database: Database,
    gateway: &reqwest::Url,
) -> anyhow::Result<(Service, Router)> {
    let gateway = Gateway::new(gateway)?;
    let service =
        service.outside_step(charges::Charge(gateway.clone())).outside_step(holds::HoldFunds(gateway));
    Ok((service.step(passwords::Deliver).step(passwords::Check), passwords::routes(database)))
}

/// What a command's `results` have under a step's name, if it can be read.
fn earlier_result<T: prost::Message + Default + DeserializeOwned>(
    command: &Message,
    step: &str,
) -> Option<T> {
    let result = command.envelope().results.iter().find(|result| result.step == step)?;
    result.encoding.read(&result.payload).ok()
}
