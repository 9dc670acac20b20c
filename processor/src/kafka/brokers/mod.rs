//! Plain requests for what serves an instance's operators. They cost no thread and no client while none is made.

mod append;
mod groups;

pub use append::Outgoing;
pub use groups::Readers;

use super::reader::{bounds, pages};
use super::wire::{Cluster, Routes, Setback, accepted};
use crate::log::{Bound, Doubt, Logged};
use kafka_protocol::error::ResponseError;
use parking_lot::Mutex;
use sagastream_transport::KafkaSettings;
use std::ops::Range;
use std::sync::Arc;
use tokio::sync::Semaphore;

const MAX_LINES: usize = 4;

/// Why Kafka gave no answer, or refused. A write may have had its effect all the same.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswered(pub String);

impl From<Doubt> for Unanswered {
    fn from(doubt: Doubt) -> Self {
        Self(doubt.0)
    }
}

/// Lends out [`Line`]s. Its routes are its own, so that its troubles never cost a task a connection.
#[derive(Clone)]
pub struct Brokers {
    routes: Routes,
    idle: Arc<Mutex<Vec<Line>>>,
    turns: Arc<Semaphore>,
}

/// Connections to the brokers. Every request blocks.
pub struct Line {
    cluster: Cluster,
}

impl Brokers {
    pub fn new(kafka: &KafkaSettings) -> Self {
        Self { routes: Routes::new(kafka), idle: Arc::default(), turns: Arc::new(Semaphore::new(MAX_LINES)) }
    }

    /// Runs `work` on a thread that may block. Once begun it runs to its end, even if the caller goes away.
    pub async fn ask<T: Send + 'static>(&self, work: impl FnOnce(&mut Line) -> T + Send + 'static) -> T {
        let turn = Arc::clone(&self.turns).acquire_owned().await;
        let (routes, idle) = (self.routes.clone(), Arc::clone(&self.idle));
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let mut line = idle.lock().pop().unwrap_or_else(|| Line { cluster: Cluster::new(&routes) });
            let answer = work(&mut line);
            idle.lock().push(line);
            answer
        });
        match done.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(answer) => answer,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// As [`Line::append`].
    pub async fn append(&self, record: Outgoing) -> Result<i64, Unanswered> {
        self.ask(move |line| line.append(&record)).await
    }
}

impl Line {
    /// For each topic, the offsets that each of its partitions holds. One that does not exist has no partitions.
    pub fn spans(&mut self, topics: &[String]) -> Result<Vec<Vec<Range<i64>>>, Unanswered> {
        self.ask(|cluster| {
            let mut counts = vec![0; topics.len()];
            for found in cluster.describe(topics)?.topics {
                let at =
                    topics.iter().position(|topic| found.name.as_ref().is_some_and(|it| **it == **topic));
                if let Some(at) = at
                    && found.error_code != ResponseError::UnknownTopicOrPartition.code()
                {
                    accepted(found.error_code, format_args!("the look-up of {}", topics[at]))?;
                    counts[at] = found.partitions.len();
                }
            }
            let each = topics.iter().zip(&counts);
            let partitions: Vec<_> =
                each.flat_map(|(topic, &count)| (0..count as i32).map(|at| (topic.as_str(), at))).collect();
            let mut ask = |bound| Result::<Vec<_>, _>::from_iter(bounds::ask(cluster, &partitions, bound));
            let mut spans =
                ask(Bound::Beginning)?.into_iter().zip(ask(Bound::End)?).map(|(from, to)| from..to);
            Ok(counts.iter().map(|&count| spans.by_ref().take(count).collect()).collect())
        })
    }

    /// Shows `visit` a page of the committed records from `offset` on, and returns where to read on. That is
    /// `offset` itself if nothing there is committed yet, or if the partition has no such offset.
    pub fn read(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
        mut visit: impl FnMut(Logged<'_>),
    ) -> Result<i64, Unanswered> {
        let page = self.ask(|cluster| pages::fetch(cluster, topic, partition, offset, &mut visit))?;
        Ok(page.map_or(offset, |page| page.next_offset))
    }

    /// Asks once more where a broker or a leader has moved.
    fn ask<T>(
        &mut self,
        mut question: impl FnMut(&mut Cluster) -> Result<T, Setback>,
    ) -> Result<T, Unanswered> {
        let mut attempt = || {
            self.cluster.tidy();
            question(&mut self.cluster).inspect_err(|_| self.cluster.forget_routes())
        };
        match attempt() {
            Err(Setback::Moved(_)) => attempt(),
            answer => answer,
        }
        .map_err(|setback| setback.into_doubt().into())
    }
}
