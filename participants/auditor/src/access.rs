//! Where a running shop is.

use anyhow::{Context, Result};
use std::path::PathBuf;
use tokio_postgres::{Client, NoTls};

/// The addresses of a shop's routes and books.
#[derive(Clone)]
pub struct Access {
    /// The order service's base URL.
    pub orders: String,
    /// The inventory service's base URL.
    pub inventory: String,
    pub orders_database: String,
    pub inventory_database: String,
    pub payment_database: String,
    /// The gateway simulator's ledger.
    pub ledger: PathBuf,
}

/// Connects to the database at `url`.
pub async fn connect(url: &str) -> Result<Client> {
    let (client, connection) =
        tokio_postgres::connect(url, NoTls).await.context("cannot connect to Postgres")?;
    tokio::spawn(connection);
    Ok(client)
}
