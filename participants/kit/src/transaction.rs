//! A Postgres transaction that makes few round trips.

use crate::outbox::{self, Outgoing};
use crate::{Error, Result};
use deadpool_postgres::Object;
use futures_util::future::maybe_done;
use futures_util::{FutureExt, TryStreamExt};
use sagastream_proto::TraceParent;
use std::sync::Arc;
use tokio::sync::Notify;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Row, Statement};

type Owned = Box<dyn ToSql + Send + Sync>;
type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A transaction at the database's default isolation level. Dropping it rolls it back.
///
/// Statements are prepared once for each connection. After one has failed, the transaction can't commit.
pub struct Transaction {
    /// Absent only while it is being dropped.
    connection: Option<Object>,
    phase: Phase,
    queued: Vec<(&'static str, Vec<Owned>)>,
    pub(crate) outgoing: Vec<Outgoing>,
    pub(crate) trace: Option<TraceParent>,
    pub(crate) after_commit: Vec<Box<dyn FnOnce() + Send + Sync>>,
    outbox_written: Arc<Notify>,
}

#[derive(PartialEq)]
enum Phase {
    Open,
    /// A statement failed, or was not awaited to its end.
    Broken,
    Committed,
}

impl Transaction {
    pub(crate) fn new(connection: Object, outbox_written: Arc<Notify>) -> Self {
        let queued = vec![("BEGIN", Vec::new())];
        Self {
            connection: Some(connection),
            phase: Phase::Open,
            queued,
            outgoing: Vec::new(),
            trace: None,
            after_commit: Vec::new(),
            outbox_written,
        }
    }

    pub async fn query(&mut self, sql: &'static str, params: Params<'_>) -> Result<Vec<Row>> {
        Ok(self.send(sql, params).await?.0)
    }

    /// Returns how many rows the statement changed.
    pub async fn execute(&mut self, sql: &'static str, params: Params<'_>) -> Result<u64> {
        Ok(self.send(sql, params).await?.1)
    }

    /// Saves a round trip for a statement whose result is not needed: it is sent ahead of the next
    /// statement or the commit, and its failure is theirs.
    pub fn queue<const N: usize>(&mut self, sql: &'static str, params: [Box<dyn ToSql + Send + Sync>; N]) {
        self.queued.push((sql, params.into()));
    }

    /// Runs `then` once the commit is known to have succeeded. A crash can come between, so it suits metrics,
    /// and nothing that must happen.
    pub fn after_commit(&mut self, then: impl FnOnce() + Send + Sync + 'static) {
        self.after_commit.push(Box::new(then));
    }

    /// Commits, with the messages that were sent in this transaction. After [`Error::Unavailable`] the
    /// outcome is unknown.
    pub async fn commit(mut self) -> Result<()> {
        let sends = !self.outgoing.is_empty();
        if sends {
            outbox::write(&mut self);
        }
        self.send("COMMIT", &[]).await?;
        self.phase = Phase::Committed;
        if sends {
            self.outbox_written.notify_one();
        }
        self.after_commit.drain(..).for_each(|then| then());
        Ok(())
    }

    /// Pipelines the queued statements and this one.
    async fn send(&mut self, sql: &'static str, params: Params<'_>) -> Result<(Vec<Row>, u64)> {
        if std::mem::replace(&mut self.phase, Phase::Broken) != Phase::Open {
            return Err(Error::failed("an earlier statement of the transaction failed"));
        }
        let connection = self.connection.as_ref().expect("it is there until the drop");
        let queued = std::mem::take(&mut self.queued);
        let mut statements = Vec::with_capacity(queued.len() + 1);
        for (sql, params) in &queued {
            let params: Vec<_> = params.iter().map(|param| &**param as &(dyn ToSql + Sync)).collect();
            statements.push((connection.prepare_cached(sql).await?, params));
        }
        statements.push((connection.prepare_cached(sql).await?, params.to_vec()));

        let mut requests = Vec::with_capacity(statements.len());
        for (statement, params) in &statements {
            let mut request = Box::pin(maybe_done(run(connection, statement, params)));
            // The first poll sends the request. One whose parameters can't be encoded is never sent, so
            // the server wouldn't know to refuse a COMMIT behind it.
            request.as_mut().now_or_never();
            let unsent = matches!(request.as_mut().output_mut(), Some(Err(_)));
            requests.push(request);
            if unsent {
                break;
            }
        }
        let mut last = Default::default();
        for mut request in requests {
            request.as_mut().await;
            last = request.as_mut().take_output().expect("it was awaited")?;
        }
        self.phase = Phase::Open;
        Ok(last)
    }
}

/// A transaction that takes only `SELECT` statements, which may lock rows.
pub struct Selects<'a>(pub(crate) &'a mut Transaction);

impl Selects<'_> {
    /// Fails unless `sql` begins with `SELECT`, since even a `WITH` can write. It must call no function
    /// that writes.
    pub async fn query(&mut self, sql: &'static str, params: Params<'_>) -> Result<Vec<Row>> {
        if !sql.trim_start().get(..6).is_some_and(|verb| verb.eq_ignore_ascii_case("SELECT")) {
            return Err(Error::failed(format!("`decide` may only SELECT, so move this to `apply`: {sql}")));
        }
        self.0.query(sql, params).await
    }
}

async fn run(connection: &Object, statement: &Statement, params: Params<'_>) -> Result<(Vec<Row>, u64)> {
    let mut stream = std::pin::pin!(connection.query_raw(statement, params.iter().copied()).await?);
    let rows = stream.as_mut().try_collect().await?;
    Ok((rows, stream.rows_affected().unwrap_or(0)))
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // Closing the connection rolls back whatever state it is in, and leaves a demoted server behind.
        if self.phase != Phase::Committed {
            drop(self.connection.take().map(Object::take));
        }
    }
}
