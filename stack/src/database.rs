//! Databases on a Postgres server, ours or a user's.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use std::str::FromStr;
use std::time::Duration;
use tokio_postgres::{Client, Config, NoTls};

/// A Postgres server, named by a URL whose user may create databases. It prints without its password.
#[derive(Clone)]
pub struct DatabaseServer(Url);

impl DatabaseServer {
    /// Creates a database, and returns its URL. Fails if one of that name exists.
    pub async fn create_database(&self, name: &str) -> Result<String> {
        let client = self.connect().await?;
        let created = client.batch_execute(&format!("CREATE DATABASE {}", quoted(name))).await;
        created.with_context(|| format!("cannot create the database {name} on {self}"))?;
        Ok(self.url_of(name))
    }

    /// The URL of one of the server's databases, password included.
    pub fn url_of(&self, name: &str) -> String {
        let mut url = self.0.clone();
        url.set_path(name);
        url.into()
    }

    /// Connects to the database that the server's URL names.
    pub async fn connect(&self) -> Result<Client> {
        let mut config: Config = self.0.as_str().parse()?;
        let connected = config.connect_timeout(Duration::from_secs(10)).connect(NoTls).await;
        let (client, connection) =
            connected.with_context(|| format!("cannot connect to Postgres at {self}"))?;
        tokio::spawn(connection);
        Ok(client)
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl FromStr for DatabaseServer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "expected a URL such as postgres://USER:PASSWORD@HOST:5432/postgres";
        let url = Url::parse(text.trim()).context(FORM)?;
        ensure!(matches!(url.scheme(), "postgres" | "postgresql"), FORM);
        // It would override the path, and put every service's tables in that one database.
        let overridden = url.query_pairs().any(|(key, _)| key == "dbname");
        ensure!(!overridden, "name the database in the URL's path, not with dbname");
        url.as_str().parse::<Config>().context(FORM)?;
        Ok(Self(url))
    }
}

impl std::fmt::Display for DatabaseServer {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut url = self.0.clone();
        let _ = url.set_password(None);
        url.set_query(None);
        url.fmt(out)
    }
}

impl std::fmt::Debug for DatabaseServer {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "DatabaseServer({self})")
    }
}
