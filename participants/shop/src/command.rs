//! The command line, and a process's life from its start to a signal.

use crate::{gateway_simulator, http, inventory, loyalty, notifications, orders, page, payment, shipping};
use anyhow::{Context, Result};
use axum::Router;
use clap::{Args, Parser};
use sagastream_kit::{CancellationToken, Database, KafkaSettings, Service};
use std::net::SocketAddr;
use std::path::PathBuf;

/// Runs one process of the reference shop.
#[derive(Debug, Parser)]
#[command(name = "shop", version)]
#[command(
    after_help = "Example:\n  shop inventory --brokers 127.0.0.1:9092 --database postgres://localhost/inventory"
)]
pub enum Command {
    /// Takes orders over HTTP and on a page, and starts their sagas
    Orders {
        #[command(flatten)]
        servers: Servers,
        /// Where to serve HTTP
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
        listen: SocketAddr,
        #[command(flatten)]
        application: orders::Application,
        #[command(flatten)]
        neighbours: Box<page::Neighbours>,
    },
    /// Reserves, releases and sells stock
    Inventory {
        #[command(flatten)]
        servers: Servers,
        /// Where to serve HTTP
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8082")]
        listen: SocketAddr,
    },
    /// Charges cards through a gateway, and checks one-time passwords
    Payment {
        #[command(flatten)]
        servers: Servers,
        /// Where to serve HTTP
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8083")]
        listen: SocketAddr,
        /// The gateway's base URL
        #[arg(long, value_name = "URL", value_parser = http::base_url)]
        gateway: reqwest::Url,
    },
    /// Books shipments
    Shipping {
        #[command(flatten)]
        servers: Servers,
        /// Where to serve HTTP
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8085")]
        listen: SocketAddr,
    },
    /// Awards points
    Loyalty {
        #[command(flatten)]
        servers: Servers,
        /// Where to serve HTTP
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8086")]
        listen: SocketAddr,
    },
    /// Logs what customers would be told
    Notifications {
        #[command(flatten)]
        servers: Servers,
        /// Where to serve HTTP
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8087")]
        listen: SocketAddr,
    },
    /// Simulates a payment gateway: no money moves
    GatewaySimulator {
        /// Where to serve HTTP
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8084")]
        listen: SocketAddr,
        /// The simulator's ledger, created if it is missing
        #[arg(long, value_name = "FILE")]
        ledger: PathBuf,
    },
}

#[derive(Debug, Args)]
pub struct Servers {
    /// Kafka's bootstrap servers
    #[arg(long, value_name = "HOST:PORT")]
    brokers: String,
    /// The service's own Postgres database, such as postgres://localhost/orders
    #[arg(long, value_name = "URL", env = "SHOP_DATABASE", hide_env_values = true)]
    database: String,
    /// Put this before each service's name and before order.events, to share a cluster with others
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,
}

impl Servers {
    async fn open(&self, name: &str, migrations: &[&str]) -> Result<(Service, Database)> {
        let database = Database::open(&self.database, migrations).await;
        let database = database.context("cannot set up the database: check --database, and that it is up")?;
        let name = format!("{}{name}", self.prefix);
        Ok((Service::new(&name, KafkaSettings::new(&self.brokers), database.clone()), database))
    }

    /// Where the order saga publishes its outcomes.
    fn order_events(&self) -> String {
        format!("{}order.events", self.prefix)
    }
}

impl Command {
    /// What traces call the process.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Orders { .. } => "orders",
            Self::Inventory { .. } => "inventory",
            Self::Payment { .. } => "payment",
            Self::Shipping { .. } => "shipping",
            Self::Loyalty { .. } => "loyalty",
            Self::Notifications { .. } => "notifications",
            Self::GatewaySimulator { .. } => "gateway-simulator",
        }
    }

    /// Runs until SIGTERM or SIGINT.
    pub fn run(self) -> Result<()> {
        // The work is in Postgres and Kafka. More threads here would only wake each other.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(async { self.serve(sagastream_kit::stop_on_signal()?).await });
        // A Kafka client may still be waiting for a broker that is away.
        runtime.shutdown_background();
        result
    }

    /// Runs until `stop` is cancelled.
    pub async fn serve(self, stop: CancellationToken) -> Result<()> {
        match self {
            Self::Orders { servers, listen, application, neighbours } => {
                let page = page::routes(*neighbours, application.sagas.clone())?;
                let (service, database) = servers.open("orders", orders::MIGRATIONS).await?;
                let (service, routes) =
                    orders::assemble(service, database, &servers.order_events(), application);
                // Orders are taken without Kafka.
                serve_with(service, routes.merge(page).merge(http::ready(|| true)), listen, stop).await
            }
            Self::Inventory { servers, listen } => {
                let (service, database) = servers.open("inventory", inventory::MIGRATIONS).await?;
                participate(inventory::assemble(service, database, &servers.order_events()), listen, stop)
                    .await
            }
            Self::Payment { servers, listen, gateway } => {
                let (service, database) = servers.open("payment", payment::MIGRATIONS).await?;
                participate(payment::assemble(service, database, &gateway)?, listen, stop).await
            }
            Self::Shipping { servers, listen } => {
                let (service, database) = servers.open("shipping", shipping::MIGRATIONS).await?;
                participate(shipping::assemble(service, database), listen, stop).await
            }
            Self::Loyalty { servers, listen } => {
                let (service, database) = servers.open("loyalty", loyalty::MIGRATIONS).await?;
                participate(loyalty::assemble(service, database, &servers.order_events()), listen, stop).await
            }
            Self::Notifications { servers, listen } => {
                let (service, database) = servers.open("notifications", notifications::MIGRATIONS).await?;
                participate(notifications::assemble(service, database, &servers.order_events()), listen, stop)
                    .await
            }
            Self::GatewaySimulator { listen, ledger } => {
                gateway_simulator::serve(&ledger, listen, stop).await
            }
        }
    }
}

/// Serves a service that is ready once it has joined its consumer groups.
async fn participate(
    (service, routes): (Service, Router),
    listen: SocketAddr,
    stop: CancellationToken,
) -> Result<()> {
    let readiness = service.readiness();
    serve_with(service, routes.merge(http::ready(move || readiness.is_ready())), listen, stop).await
}

/// Stops HTTP first, so that the relay still sends what the last requests wrote.
async fn serve_with(
    service: Service,
    routes: Router,
    listen: SocketAddr,
    stop: CancellationToken,
) -> Result<()> {
    let routes = routes.merge(http::metrics(service.metrics()));
    let http_stopped = CancellationToken::new();
    let http = async { http::serve(routes, listen, stop).await.map(|()| http_stopped.cancel()) };
    tokio::try_join!(http, async { Ok(service.run(http_stopped.clone()).await?) }).map(drop)
}
