//! The orders service: takes orders, starts and cancels their sagas, and learns how they ended.

mod basket;
mod ending;
mod opening;
mod placing;
mod prices;
mod reading;
mod routes;
mod signals;
mod watching;

use crate::group_commit;
use crate::saga::Saga;
use axum::Router;
use sagastream_kit::{Database, Encoding, Service};
use std::sync::Arc;

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

/// The processor that carries out the orders.
#[derive(Debug, clap::Args)]
pub struct Application {
    /// The application that runs the sagas
    #[arg(long, value_name = "NAME", default_value = "order-saga")]
    app: String,
    /// The sagas that it runs, with commas between. An order may choose any of them
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_value = "order")]
    pub(crate) sagas: Vec<Saga>,
    /// How the sagas' messages are written
    #[arg(long, value_name = "json|protobuf", default_value = "json")]
    encoding: Encoding,
}

/// What the routes work with.
struct Desk {
    database: Database,
    application: Application,
}

pub(crate) fn assemble(
    service: Service,
    database: Database,
    order_events: &str,
    application: Application,
) -> (Service, Router) {
    let end = ending::End::new(application.app.clone(), &service.metrics());
    let mut service = service.starts_sagas_of(&application.app).events(order_events, end);
    if application.sagas.contains(&Saga::FiveSteps) {
        service = service.step(opening::Open);
    }
    let ((placing, orders), (watching, looks)) = (group_commit::queue(), group_commit::queue());
    tokio::spawn(watching::answer_looks(database.clone(), looks));
    let desk = Arc::new(Desk { database, application });
    tokio::spawn(Arc::clone(&desk).take_orders(orders));
    (service, routes::routes(desk, placing, watching))
}
