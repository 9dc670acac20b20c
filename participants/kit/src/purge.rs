//! Deleting the rows that are behind the horizon, and knowing what may have been deleted.

use crate::retry::Backoff;
use crate::{Database, Result, Transaction};
use sagastream_proto::Timestamp;
use std::time::Duration;

/// A step that is younger than this has not been purged, whatever another instance's horizon is.
pub(crate) const SHORTEST_HORIZON: Duration = Duration::from_secs(1);

pub(crate) const LONGEST_HORIZON: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

const BATCH_ROWS: i64 = 1_000;

const LONGEST_INTERVAL: Duration = Duration::from_secs(10);

/// A row is kept for the horizon from its last write too, so that an undo can follow a late success or a
/// late `settle`. Rows that a command or another instance has locked are left.
const STEPS: &str = "
    WITH gone AS (
        DELETE FROM sagastream.steps WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM sagastream.steps
            WHERE state NOT IN ('calling', 'reversing') AND sweep_at IS NULL
              AND written_at < now() - make_interval(secs => $1)
              AND first_sent_at_ms < (extract(epoch FROM now())::float8 - $1) * 1000
            ORDER BY written_at LIMIT $2 FOR UPDATE SKIP LOCKED))
        RETURNING first_sent_at_ms
    ), noted AS (
        UPDATE sagastream.purged_steps SET first_sent_at_ms = newest
        FROM (SELECT max(first_sent_at_ms) AS newest FROM gone) batch
        WHERE id AND first_sent_at_ms < newest
    )
    SELECT count(*) FROM gone";

const EVENTS: &str = "
    WITH gone AS (
        DELETE FROM sagastream.seen_events WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM sagastream.seen_events WHERE seen_at < now() - make_interval(secs => $1)
            ORDER BY seen_at LIMIT $2 FOR UPDATE SKIP LOCKED))
        RETURNING topic
    ), noted AS (
        INSERT INTO sagastream.purged_topics SELECT DISTINCT topic FROM gone ORDER BY topic
        ON CONFLICT DO NOTHING
    )
    SELECT count(*) FROM gone";

pub(crate) async fn run(database: Database, horizon: Duration) {
    tokio::join!(keep_purging(&database, STEPS, horizon), keep_purging(&database, EVENTS, horizon));
}

async fn keep_purging(database: &Database, sql: &'static str, horizon: Duration) {
    let mut backoff = Backoff::default();
    loop {
        match database.query(sql, &[&horizon.as_secs_f64(), &BATCH_ROWS]).await {
            Ok(purged) if purged[0].get::<_, i64>(0) == BATCH_ROWS => {}
            Ok(_) => {
                backoff = Backoff::default();
                tokio::time::sleep((horizon / 10).min(LONGEST_INTERVAL)).await;
            }
            Err(error) => backoff.pause("purging old rows", &error).await,
        }
    }
}

/// A step that has no row, and was first sent before the time returned, may have had one. `oldest` is the
/// earliest such step in question. Call it after looking for the rows.
///
/// The horizon alone would not do: another instance's may be shorter, or have been, and clocks differ.
pub(crate) async fn forgotten_before(
    tx: &mut Transaction,
    horizon: Duration,
    oldest: Option<Timestamp>,
) -> Result<Timestamp> {
    let now = Timestamp::now();
    let mut millis = now.millis().saturating_sub(horizon.as_millis() as u64);
    if oldest.is_some_and(|oldest| now.since(oldest) >= SHORTEST_HORIZON) {
        let purged =
            tx.query("SELECT first_sent_at_ms + 1 FROM sagastream.purged_steps WHERE id", &[]).await?;
        millis = purged.iter().map(|row| row.get::<_, i64>(0).cast_unsigned()).fold(millis, u64::max);
    }
    Ok(Timestamp::from_millis(millis))
}
