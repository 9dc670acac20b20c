//! Reacting to each event once.

use crate::inbox::Recipient;
use crate::retry::isolate;
use crate::{Database, Message, Result, Transaction};
use sagastream_transport::DeadLetter;
use std::collections::HashSet;
use std::time::Duration;

/// Reacts to the events on one topic.
pub trait EventHandler: Send + Sync + 'static {
    /// The types that it wants. Others are skipped.
    const TYPES: &'static [&'static str];

    /// How long an event may wait for others to share its transaction. Where nobody waits for the
    /// reaction, a fraction of a second spares Kafka and Postgres most of the work.
    const GATHER: Duration = Duration::ZERO;

    /// Takes events in their order on each partition, and commits once for each `messageId`. After an
    /// error the kit rolls back, and tries smaller batches until it has found the event at fault.
    fn handle(&self, tx: &mut Transaction, events: &[&Message]) -> impl Future<Output = Result<()>> + Send;
}

pub(crate) struct Events<H> {
    pub(crate) database: Database,
    pub(crate) topic: String,
    pub(crate) handler: H,
}

impl<H: EventHandler> Recipient for Events<H> {
    const GATHER: Duration = H::GATHER;

    /// A service that is new to a topic has not missed what came before its time.
    async fn may_skip_the_past(&self) -> Result<bool> {
        let sql = "SELECT FROM sagastream.purged_topics WHERE topic = $1
                   UNION ALL SELECT FROM sagastream.seen_events WHERE topic = $1 LIMIT 1";
        Ok(self.database.query(sql, &[&self.topic]).await?.is_empty())
    }

    async fn receive(&self, mut events: Vec<Message>) -> Vec<DeadLetter> {
        events.retain(|event| H::TYPES.contains(&event.kind()));
        let (_, failed) = isolate(&events, |batch| self.handle_new(batch)).await;
        failed.into_iter().map(|(event, attempts)| event.dead_letter(attempts)).collect()
    }
}

impl<H: EventHandler> Events<H> {
    async fn handle_new(&self, events: &[Message]) -> Result<()> {
        let mut ids: Vec<&str> = events.iter().map(|event| &*event.envelope.message_id).collect();
        ids.sort_unstable();
        let mut tx = self.database.begin().await?;
        let sql = "INSERT INTO sagastream.seen_events (message_id, topic) SELECT unnest($1::text[]), $2
                   ON CONFLICT DO NOTHING RETURNING message_id";
        let inserted = tx.query(sql, &[&ids, &self.topic]).await?;
        let mut unseen: HashSet<&str> = inserted.iter().map(|row| row.get(0)).collect();
        let new: Vec<_> = events.iter().filter(|event| unseen.remove(&*event.envelope.message_id)).collect();
        if !new.is_empty() {
            self.handler.handle(&mut tx, &new).await?;
        }
        tx.commit().await
    }
}
