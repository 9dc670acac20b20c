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
    /// Shows `visit` each committed record that is new, with its partition. False if `deadline` came first. A
    /// partition that cannot be read is an error once the others have been.
    pub(super) fn follow(
        &mut self,
        line: &mut Line,
        topic: &str,
        spans: &[Range<i64>],
        mut deadline: Instant,
        mut visit: impl FnMut(i32, Logged<'_>),
    ) -> Result<bool, Unanswered> {
        let mut outcome = Ok(true);
        for ((partition, span), next) in (0..).zip(spans).zip(self.places(topic, spans)) {
            while *next < span.end {
                let (from, began) = (*next, Instant::now());
                if began > deadline {
                    return outcome.and(Ok(false));
                }
                let read = line.read(topic, partition, from, |record| {
                    *next = record.offset + 1;
                    visit(partition, record);
                });
                match read {
                    // The rest is behind a transaction that is still open.
                    Ok(after) if after == from => break,
                    Ok(after) => *next = after,
                    Err(error) => {
                        (outcome, deadline) = (Err(error), deadline + began.elapsed());
                        break;
                    }
                }
            }
        }
        outcome
    }

    pub(super) fn forget(&mut self, topic: &str) {
        self.0.remove(topic);
    }

    /// Where to read on in each partition.
    fn places(&mut self, topic: &str, spans: &[Range<i64>]) -> &mut [i64] {
        let places = self.0.entry(topic.into()).or_default();
        // A broker that has just started may not know of the topic for a moment.
        if !spans.is_empty() {
            places.resize(spans.len(), 0);
        }
        for (span, next) in spans.iter().zip(places.iter_mut()) {
            // Its records have expired, or the topic has been made anew.
            if !(span.start..=span.end).contains(next) {
                *next = span.start;
            }
        }
        places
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_outlast_a_topic_that_is_unknown_for_a_moment_but_not_one_that_is_made_anew() {
        let (mut tail, spans) = (Tail::default(), [0..9, 2..5]);
        tail.places("alerts", &spans).copy_from_slice(&[7, 5]);
        tail.places("alerts", &[]);
        assert_eq!(tail.places("alerts", &spans), [7, 5]);
        assert_eq!(tail.places("alerts", &[0..1, 0..0]), [0, 0]);
    }
}
