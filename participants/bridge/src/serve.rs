//! Running a bridge.

use crate::client::Client;
use crate::step::HttpStep;
use crate::{Bridge, ledger};
use anyhow::{Context, Result};
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use sagastream_kit::{CancellationToken, Database, KafkaSettings, Service};
use sagastream_transport::telemetry::METRICS_CONTENT_TYPE;
use std::sync::Arc;
use tokio::net::TcpListener;

impl Bridge {
    /// Carries out the steps, and serves `/ready` and `/metrics`, until `stop` is cancelled. `database` is
    /// the URL of a Postgres database that only this participant's instances use.
    pub async fn run(
        self,
        kafka: KafkaSettings,
        database: &str,
        listener: TcpListener,
        stop: CancellationToken,
    ) -> Result<()> {
        let Some(opened) = stop.run_until_cancelled(Database::open(database, ledger::MIGRATIONS)).await
        else {
            return Ok(());
        };
        let database = opened.context("cannot set up the database: check --database, and that it is up")?;
        let mut service = Service::new(&self.participant, kafka, database.clone());
        let secrets = Arc::new(self.secrets);
        for plan in self.steps {
            let (client, secrets) = (Client::new(self.timeout)?, Arc::clone(&secrets));
            service = service.outside_step(HttpStep { plan, client, secrets, database: database.clone() });
        }
        let routes = routes(&service);
        tracing::info!("serving http://{}", listener.local_addr()?);
        tokio::select! {
            served = axum::serve(listener, routes) => Ok(served?),
            ended = service.run(stop) => Ok(ended?),
        }
    }
}

fn routes(service: &Service) -> Router {
    let (readiness, metrics) = (service.readiness(), service.metrics());
    let ready = async move || match readiness.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the instance is joining its group\n"),
    };
    let metrics = async move || ([(header::CONTENT_TYPE, METRICS_CONTENT_TYPE)], metrics.render());
    Router::new().route("/ready", get(ready)).route("/metrics", get(metrics))
}
