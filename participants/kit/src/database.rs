//! The service's database: its connections and its migrations.

use crate::{Error, Result, Transaction, tls};
use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError, Runtime};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio_postgres::types::ToSql;
use tokio_postgres::{IsolationLevel, Row};

const MAX_CONNECTIONS: usize = 8;

const NETWORK_PATIENCE: Duration = Duration::from_secs(5);

const KIT_MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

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
    /// ever append to that list. Instances may start together. A database that has had more migrations than
    /// this program knows is refused.
    ///
    /// `sslmode` and `sslrootcert` in the URL, or `PGSSLMODE` and `PGSSLROOTCERT`, ask for TLS as for `psql`.
    pub async fn open(url: &str, migrations: &[&str]) -> Result<Self> {
        let (mut config, tls) = tls::configure(url)?;
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(NETWORK_PATIENCE);
        }
        // Otherwise a server that vanished in mid-statement is awaited for two hours.
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(NETWORK_PATIENCE * 3);
            config.keepalives_idle(NETWORK_PATIENCE).keepalives_interval(NETWORK_PATIENCE);
        }
        let set_up = Hook::async_fn(|client, _| {
            Box::pin(async {
                client.batch_execute(include_str!("session.sql")).await.map_err(HookError::Backend)
            })
        });
        // The driver's timeout is for each address, and ends when the kernel accepts, as a frozen server's does.
        let each = config.get_connect_timeout().copied().unwrap_or(NETWORK_PATIENCE);
        let patience = each.saturating_mul(3 + config.get_hosts().len() as u32);
        let pool = Pool::builder(Manager::new(config, tls)).max_size(MAX_CONNECTIONS).post_create(set_up);
        let pool = pool.runtime(Runtime::Tokio1).create_timeout(Some(patience)).build();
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
        let rows =
            async { Ok(connection.query(&connection.prepare_cached(sql).await?, params).await?) }.await;
        // On this connection it could fail for ever: its server was demoted, or its statement is out of date.
        if matches!(rows, Err(Error::Unavailable(_))) {
            drop(Object::take(connection));
        }
        rows
    }

    async fn connection(&self) -> Result<Object> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(cause) => Error::unavailable(cause),
            PoolError::Timeout(_) => Error::unavailable("Postgres did not answer a new connection in time"),
            other => Error::unavailable(other),
        })
    }

    async fn migrate(&self, service_migrations: &[&str]) -> Result<()> {
        let mut connection = self.connection().await?;
        // At a stricter level it would not see what the instance that it waited for has done.
        let tx =
            connection.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start().await?;
        tx.batch_execute(include_str!("migrations.sql")).await?;
        for (owner, scripts) in [("kit", KIT_MIGRATIONS), ("service", service_migrations)] {
            let done = "SELECT FROM sagastream.migrations WHERE owner = $1";
            let (done, known) = (tx.query(done, &[&owner]).await?.len(), scripts.len());
            if done > known {
                return Err(Error::failed(format!(
                    "the database is newer than this program: it has had {done} of the {owner}'s migrations, \
                     and the program knows {known}. Run the newer release"
                )));
            }
            for (version, script) in (1_i32..).zip(scripts).skip(done) {
                tx.batch_execute(script).await?;
                tx.execute("INSERT INTO sagastream.migrations VALUES ($1, $2)", &[&owner, &version]).await?;
            }
        }
        Ok(tx.commit().await?)
    }
}
