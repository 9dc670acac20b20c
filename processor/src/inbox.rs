//! What waits for a task, in the order in which it must be handled.

use sagastream_proto::{Encoding, Timestamp, TraceParent};
use sagastream_transport::Origin;
use std::collections::VecDeque;
use std::ops::Range;

pub(crate) enum Item<'a> {
    Record(Record<'a>),
    /// The input has nothing but transaction markers and aborted records before this offset.
    Skipped {
        input: usize,
        to_offset: i64,
    },
    /// Everything that Kafka held for the task at that time comes before this item.
    CaughtUp(CaughtUp),
}

pub(crate) struct Record<'a> {
    /// An index into the task's inputs.
    pub input: usize,
    pub offset: i64,
    pub written_at: Option<Timestamp>,
    pub encoding: Encoding,
    pub trace: Option<TraceParent>,
    /// Where a forwarded record was first written.
    pub origin: Option<Box<Origin>>,
    pub value: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CaughtUp {
    pub as_of: Timestamp,
    /// When the brokers last answered again after failing to.
    pub brokers_back_at: Timestamp,
}

/// Items whose values share one buffer.
#[derive(Default)]
pub(crate) struct Batch {
    values: Vec<u8>,
    /// A record's `value` is empty here, and stands in `values` at the range beside it.
    items: VecDeque<(Item<'static>, Range<usize>)>,
}

impl Batch {
    pub(crate) fn push(&mut self, item: Item<'_>) {
        let start = self.values.len();
        let item = match item {
            Item::Record(record) => {
                self.values.extend_from_slice(record.value);
                Item::Record(Record { value: &[], ..record })
            }
            Item::Skipped { input, to_offset } => Item::Skipped { input, to_offset },
            Item::CaughtUp(caught_up) => Item::CaughtUp(caught_up),
        };
        self.items.push_back((item, start..self.values.len()));
    }

    pub(crate) fn pop(&mut self) -> Option<Item<'_>> {
        Some(match self.items.pop_front()? {
            (Item::Record(record), range) => Item::Record(Record { value: &self.values[range], ..record }),
            (other, _) => other,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The memory that it holds, roughly.
    pub(crate) fn len_bytes(&self) -> usize {
        self.values.len() + self.items.len() * size_of::<(Item<'_>, Range<usize>)>()
    }
}

/// A task's batches, oldest first.
#[derive(Default)]
pub(crate) struct Inbox {
    batches: VecDeque<Batch>,
}

impl Inbox {
    pub(crate) fn push(&mut self, batch: Batch) {
        self.batches.push_back(batch);
    }

    pub(crate) fn pop(&mut self) -> Option<Item<'_>> {
        while self.batches.pop_front_if(|batch| batch.is_empty()).is_some() {}
        self.batches.front_mut()?.pop()
    }

    /// Puts what is left of `earlier` in front.
    pub(crate) fn prepend(&mut self, mut earlier: Self) {
        earlier.batches.retain(|batch| !batch.is_empty());
        earlier.batches.append(&mut self.batches);
        *self = earlier;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.batches.iter().all(Batch::is_empty)
    }

    pub(crate) fn len_bytes(&self) -> usize {
        self.batches.iter().map(Batch::len_bytes).sum()
    }
}
