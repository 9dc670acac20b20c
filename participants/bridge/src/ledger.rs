//! What the bridge remembers of a step, beside the kit's row.

use crate::file::Purpose;
use sagastream_kit::{Database, Message, Result, Transaction};

pub(crate) const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

fn row_id(command: &Message) -> (&str, &str) {
    let envelope = command.envelope();
    (envelope.idempotency_key.as_deref().unwrap_or_default(), envelope.app.as_deref().unwrap_or_default())
}

/// Each command, which is for another step than the rest, comes with the fields to keep.
pub(crate) fn keep(tx: &mut Transaction, applied: &[(&Message, &[u8])]) {
    let sql = "INSERT INTO kept
               SELECT steps.key, steps.app, first_sent_at_ms, fields
               FROM unnest($1::text[], $2::text[], $3::bytea[]) given (key, app, fields)
               JOIN sagastream.steps ON (steps.key, steps.app) = (given.key, given.app)
               ON CONFLICT (key, app) DO UPDATE
               SET (first_sent_at_ms, fields) = (excluded.first_sent_at_ms, excluded.fields)";
    let rows = applied.iter().map(|(command, fields)| {
        let (key, app) = row_id(command);
        (key.to_owned(), app.to_owned(), fields.to_vec())
    });
    let (keys, apps, fields): (Vec<_>, Vec<_>, Vec<_>) = rows.collect();
    tx.queue(sql, [Box::new(keys), Box::new(apps), Box::new(fields)]);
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
