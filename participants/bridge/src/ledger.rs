//! What the bridge remembers of a step, beside the kit's row.

use crate::file::Purpose;
use sagastream_kit::{Database, Message, Result, Transaction};

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

fn row_id(command: &Message) -> (&str, &str) {
    let envelope = command.envelope();
    (envelope.idempotency_key.as_deref().unwrap_or_default(), envelope.app.as_deref().unwrap_or_default())
}

pub(crate) fn keep(tx: &mut Transaction, command: &Message, fields: &[u8]) {
    let sql = "INSERT INTO kept
               SELECT key, app, first_sent_at_ms, $3 FROM sagastream.steps WHERE (key, app) = ($1, $2)
               ON CONFLICT (key, app) DO UPDATE SET (first_sent_at_ms, fields) = (excluded.first_sent_at_ms, $3)";
    let (key, app) = row_id(command);
    tx.queue(sql, [Box::new(key.to_owned()), Box::new(app.to_owned()), Box::new(fields.to_vec())]);
}

pub(crate) async fn kept(database: &Database, command: &Message) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT fields FROM kept JOIN sagastream.steps USING (key, app, first_sent_at_ms)
               WHERE (key, app) = ($1, $2)";
    let (key, app) = row_id(command);
    Ok(database.query(sql, &[&key, &app]).await?.first().map(|row| row.get(0)))
}

/// Takes the right to send a request. Only one caller gets it, among all instances.
pub(crate) async fn claim(database: &Database, command: &Message, purpose: Purpose) -> Result<bool> {
    let sql = "INSERT INTO sent
               SELECT key, app, first_sent_at_ms, $3 FROM sagastream.steps WHERE (key, app) = ($1, $2)
               ON CONFLICT DO NOTHING RETURNING true";
    let (key, app) = row_id(command);
    Ok(!database.query(sql, &[&key, &app, &purpose.name()]).await?.is_empty())
}

/// Gives the right back, once it is certain that the API did not act.
pub(crate) async fn release(database: &Database, command: &Message, purpose: Purpose) -> Result<()> {
    let sql = "DELETE FROM sent WHERE (key, app, request) = ($1, $2, $3)";
    let (key, app) = row_id(command);
    database.query(sql, &[&key, &app, &purpose.name()]).await.map(drop)
}
