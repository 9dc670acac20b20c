//! The service's database: its connections and its migrations.

use crate::{Error, Result, Transaction};
use deadpool_postgres::{Manager, Object, Pool, PoolError};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, NoTls, Row};

const MAX_CONNECTIONS: usize = 8;

const NETWORK_PATIENCE: Duration = Duration::from_secs(5);

const KIT_MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

/// A statement is planned once for each connection, often while its table is still empty. Left to
/// itself the planner then scans the table, and keeps to that while the table grows. The timeout frees
/// the locks of a frozen instance in less than a step's deadline.
const SESSION_OPTIONS: &str = "-c plan_cache_mode=force_generic_plan -c enable_seqscan=off \
    -c enable_bitmapscan=off -c enable_hashjoin=off -c enable_mergejoin=off -c random_page_cost=1.1 \
    -c jit=off -c idle_in_transaction_session_timeout=8s";

/// A pool of connections to a service's own database. Clones share it.
///
/// Its sessions are set up for short transactions that find rows by an index. `options` in the URL
/// override that.
#[derive(Clone)]
pub struct Database {
    pool: Pool,
    /// Told of every commit that wrote to the outbox.
    pub(crate) outbox_written: Arc<Notify>,
}

impl Database {
    /// Connects, and runs the kit's migrations and those of `migrations` that have not run yet. Only
    /// ever append to that list. Instances may start together.
    pub async fn open(url: &str, migrations: &[&str]) -> Result<Self> {
        let mut config: Config = url.parse().map_err(Error::failed)?;
        config.options(format!("{SESSION_OPTIONS} {}", config.get_options().unwrap_or_default()));
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(NETWORK_PATIENCE);
        }
        // Otherwise a server that vanished in mid-statement is awaited for two hours.
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(NETWORK_PATIENCE * 3);
            config.keepalives_idle(NETWORK_PATIENCE).keepalives_interval(NETWORK_PATIENCE);
        }
        let pool = Pool::builder(Manager::new(config, NoTls)).max_size(MAX_CONNECTIONS).build();
        let database = Self { pool: pool.map_err(Error::failed)?, outbox_written: Arc::default() };
        database.migrate(migrations).await?;
        Ok(database)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction::new(self.connection().await?, Arc::clone(&self.outbox_written)))
    }

    /// Runs one statement, as a transaction of its own.
    pub async fn query(&self, sql: &'static str, params: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        let connection = self.connection().await?;
        Ok(connection.query(&connection.prepare_cached(sql).await?, params).await?)
    }

    async fn connection(&self) -> Result<Object> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(cause) => Error::unavailable(cause),
            other => Error::unavailable(other),
        })
    }

    async fn migrate(&self, service_migrations: &[&str]) -> Result<()> {
        let mut connection = self.connection().await?;
        let tx = connection.transaction().await?;
        tx.batch_execute(include_str!("migrations.sql")).await?;
        for (owner, scripts) in [("kit", KIT_MIGRATIONS), ("service", service_migrations)] {
            for (version, script) in (1_i32..).zip(scripts) {
                let record = "INSERT INTO sagastream.migrations VALUES ($1, $2) ON CONFLICT DO NOTHING";
                if tx.execute(record, &[&owner, &version]).await? == 1 {
                    tx.batch_execute(script).await?;
                }
            }
        }
        Ok(tx.commit().await?)
    }
}
