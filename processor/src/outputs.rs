//! The records of one transaction, gathered in one buffer before any is sent.

use crate::changelog::Position;
use sagastream_proto::{Encoding, Envelope, Timestamp, TraceParent};
use sagastream_transport::Origin;
use sagastream_transport::telemetry::Span;
use std::ops::Range;
use std::time::Duration;

/// Everything that one transaction will commit.
#[derive(Default)]
pub struct Outputs {
    bytes: Vec<u8>,
    topics: Vec<String>,
    entries: Vec<Entry>,
    counts: Vec<u64>,
    pub(crate) timings: Vec<Timings>,
    /// The `traceparent` of the messages that are sent now.
    pub(crate) trace: Option<TraceParent>,
    /// They end when the transaction has committed.
    pub(crate) spans: Vec<Span>,
    pub(crate) offsets: Vec<Position>,
    /// For each task that has just been restored, the offset that its first changelog record must get. A leader
    /// that had been deposed, and did not know it, may have told the restore of too early an end.
    pub(crate) first_offsets: Vec<(u32, i64)>,
    pub(crate) consumed: u64,
    pub(crate) dead_letters: u64,
    pub(crate) forwarded: u64,
}

/// How long one kind of saga, or one of its steps, has taken each time.
pub(crate) struct Timings {
    pub saga: String,
    pub step: Option<String>,
    pub took: Vec<Duration>,
}

struct Entry {
    topic: usize,
    key: Range<usize>,
    value_end: usize,
    address: Address,
}

/// What a record has beside its topic, key and value.
#[derive(Default)]
pub(crate) struct Address {
    /// Without one, the key decides.
    pub partition: Option<i32>,
    pub encoding: Encoding,
    pub trace: Option<TraceParent>,
    /// Where and when a forwarded record was first written.
    pub origin: Option<Box<Origin>>,
    pub written_at: Option<Timestamp>,
    /// Whether the transaction must report the offset that this record gets.
    pub is_checkpoint: bool,
}

pub(crate) struct Output<'a> {
    /// An index into [`Outputs::topics`].
    pub topic: usize,
    pub key: &'a [u8],
    /// A tombstone has none.
    pub value: Option<&'a [u8]>,
    pub address: &'a Address,
}

impl Outputs {
    /// Sends a message, keyed by its saga id.
    pub fn send(&mut self, topic: &str, envelope: &Envelope<'_>) {
        let address = Address { encoding: envelope.encoding, trace: self.trace, ..Address::default() };
        self.write(topic, envelope.saga_id.as_bytes(), address, |value| envelope.encode_into(value));
    }

    /// Adds one to a counter of [`crate::Machine::counters`], if the transaction commits.
    pub fn count(&mut self, counter: usize) {
        if self.counts.len() <= counter {
            self.counts.resize(counter + 1, 0);
        }
        self.counts[counter] += 1;
    }

    /// Adds to the histogram of a saga, or of one of its steps, if the transaction commits.
    pub fn time(&mut self, saga: &str, step: Option<&str>, took: Duration) {
        match self.timings.iter_mut().find(|known| known.step.as_deref() == step && known.saga == saga) {
            Some(known) => known.took.push(took),
            None => {
                self.timings.push(Timings { saga: saga.into(), step: step.map(Into::into), took: vec![took] })
            }
        }
    }

    /// Adds a record whose value `fill` appends, and returns that value's length. An empty value is a
    /// tombstone.
    pub(crate) fn write(
        &mut self,
        topic: &str,
        key: &[u8],
        address: Address,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> usize {
        let topic = self.topics.iter().position(|known| known == topic).unwrap_or_else(|| {
            self.topics.push(topic.to_owned());
            self.topics.len() - 1
        });
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        let key_end = self.bytes.len();
        fill(&mut self.bytes);
        self.entries.push(Entry { topic, key: start..key_end, value_end: self.bytes.len(), address });
        self.bytes.len() - key_end
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = Output<'_>> {
        self.entries.iter().map(|entry| Output {
            topic: entry.topic,
            key: &self.bytes[entry.key.clone()],
            value: Some(&self.bytes[entry.key.end..entry.value_end]).filter(|value| !value.is_empty()),
            address: &entry.address,
        })
    }

    pub(crate) fn topics(&self) -> &[String] {
        &self.topics
    }

    pub(crate) fn counts(&self) -> &[u64] {
        &self.counts
    }

    pub(crate) fn len_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.topics.clear();
        self.entries.clear();
        self.offsets.clear();
        self.first_offsets.clear();
        self.counts.fill(0);
        self.timings.clear();
        self.spans.clear();
        (self.consumed, self.dead_letters, self.forwarded) = (0, 0, 0);
    }
}
