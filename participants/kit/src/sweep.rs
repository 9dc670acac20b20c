//! Finding the calls whose outcome is still unknown.

use crate::calls::Call;
use crate::message::Record;
use crate::outside::Errand;
use crate::{Database, Message, Result, Transaction, rows};
use sagastream_proto::protocol::State;
use sagastream_proto::{TraceParent, topics};
use sagastream_transport::Origin;
use std::time::Duration;

/// A call is taken every five seconds. A watched step is taken after a quarter of its age, and at least
/// hourly, until it is older than the horizon.
const TAKE: &str = "
    UPDATE sagastream.steps
    SET sweep_at = now() + CASE WHEN state <> 'watched' THEN interval '5 s'
                                WHEN age < make_interval(secs => $2)
                                THEN least(greatest(age / 4, interval '1 s'), interval '1 h') END,
        written_at = now()
    FROM (SELECT key, app, now() - to_timestamp(first_sent_at_ms / 1000) AS age FROM sagastream.steps
          WHERE sweep_at < now() AND (not_before > now()) IS NOT TRUE
          ORDER BY sweep_at LIMIT $1 FOR UPDATE SKIP LOCKED) overdue
    WHERE (steps.key, steps.app) = (overdue.key, overdue.app)
    RETURNING command_partition, command_offset, protobuf, command, state, traceparent";

/// Up to `limit` calls that are due. Other instances leave them alone for a while.
pub(crate) async fn take_due(
    database: &Database,
    service: &str,
    horizon: Duration,
    limit: i64,
) -> Result<Vec<Call>> {
    let mut calls = Vec::new();
    for row in database.query(TAKE, &[&limit, &horizon.as_secs_f64()]).await? {
        let errand = match rows::state_named(row.get(4))? {
            State::Calling => Errand::Apply,
            State::Reversing => Errand::Reverse,
            _ => Errand::Watch,
        };
        let record = Record {
            origin: Origin { topic: topics::commands(service), partition: row.get(0), offset: row.get(1) },
            encoding: rows::encoding(row.get(2)),
            trace: row.get::<_, Option<&str>>(5).and_then(|text| TraceParent::parse(text.as_bytes())),
            value: row.get(3),
        };
        calls.extend(record.read().map(|command| Call { command, errand, swept: true }));
    }
    Ok(calls)
}

/// Keeps the sweep away from a call whose command became a dead letter. Its outcome stays unknown.
pub(crate) fn suspend(tx: &mut Transaction, command: &Message) {
    let sql = "UPDATE sagastream.steps SET sweep_at = NULL
               WHERE (key, app) = ($1, $2) AND command_offset = $3 AND state <> 'watched'";
    let (key, app) = command.row_id();
    tx.queue(
        sql,
        [Box::new(key.to_owned()), Box::new(app.to_owned()), Box::new(command.record.origin.offset)],
    );
}

/// Has no instance call about the command's step until `wait` is over.
pub(crate) async fn postpone(database: &Database, command: &Message, wait: Duration) -> Result<()> {
    let sql = "UPDATE sagastream.steps
               SET not_before = greatest(not_before, until),
                   sweep_at = CASE WHEN sweep_at < until THEN until ELSE sweep_at END
               FROM (SELECT now() + make_interval(secs => $3) AS until) asked WHERE (key, app) = ($1, $2)";
    let (key, app) = command.row_id();
    database.query(sql, &[&key, &app, &wait.as_secs_f64()]).await.map(drop)
}

/// Hands a suspended call back to the sweep.
pub(crate) fn resume(tx: &mut Transaction, command: &Message) {
    let sql = "UPDATE sagastream.steps SET sweep_at = now() WHERE (key, app) = ($1, $2) AND sweep_at IS NULL";
    let (key, app) = command.row_id();
    tx.queue(sql, [Box::new(key.to_owned()), Box::new(app.to_owned())]);
}
