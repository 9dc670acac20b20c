//! Reading on in topics from where one has got to.

use sagastream_processor::{Line, Logged, Unanswered};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

/// For each topic, the next offset in each of its partitions.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tail(BTreeMap<String, Vec<i64>>);

impl Tail {
    /// Shows `visit` each committed record that is new, with its partition. False if `deadline` came first.
    pub(super) fn follow(
        &mut self,
        line: &mut Line,
        topic: &str,
        spans: &[Range<i64>],
        deadline: Instant,
        mut visit: impl FnMut(i32, Logged<'_>),
    ) -> Result<bool, Unanswered> {
        let places = self.0.entry(topic.into()).or_default();
        places.resize(spans.len(), 0);
        for ((partition, span), next) in (0..).zip(spans).zip(places) {
            // Its records have expired, or the topic has been made anew.
            if !(span.start..=span.end).contains(next) {
                *next = span.start;
            }
            while *next < span.end {
                if Instant::now() > deadline {
                    return Ok(false);
                }
                let from = *next;
                *next = line.read(topic, partition, from, |record| {
                    *next = record.offset + 1;
                    visit(partition, record);
                })?;
                // The rest is behind a transaction that is still open.
                if *next == from {
                    break;
                }
            }
        }
        Ok(true)
    }
}

/// What `read` makes of the committed record at one offset, if there is one.
pub(super) fn record_at<T>(
    line: &mut Line,
    topic: &str,
    partition: i32,
    offset: i64,
    read: impl Fn(Logged<'_>) -> T,
) -> Result<Option<T>, Unanswered> {
    let mut found = None;
    let spans = line.spans(&[topic.into()])?.concat();
    if spans.get(partition as usize).is_some_and(|span| span.contains(&offset)) {
        line.read(topic, partition, offset, |record| {
            if record.offset == offset {
                found = Some(read(record));
            }
        })?;
    }
    Ok(found)
}
