//! How many transactions to have in flight.
//!
//! Each costs the brokers some ten requests, and two more for every partition that it touches, which a
//! connection serves one after another. So a light load does best with one at a time, a middling load
//! with several, and a load that keeps the cores busy with one for each core.

use std::time::Duration;

/// From about this much input, most of a transaction's requests are for single partitions.
const WORTHWHILE_BYTES: usize = 12 << 10;

/// From about this much, running the machine takes longer than the requests do.
const HEAVY_BYTES: usize = 256 << 10;

/// A transaction that takes longer may be stuck, and holds up no other.
const SLOW_TRANSACTION: Duration = Duration::from_millis(100);

/// Workers mostly wait for Kafka, so even a small machine can use this many.
const MIN_WORKERS: usize = 4;

/// Each holds a chunk of changelog in memory. They wait for the disk often, so even two cores can use this many.
pub(crate) const RESTORERS: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    cores: usize,
    pub workers: usize,
}

pub(crate) struct Load {
    pub transactions: usize,
    pub since_last_began: Duration,
    /// The input of the tasks that are in no transaction, and of all tasks.
    pub ready_bytes: usize,
    pub queued_bytes: usize,
}

impl Pace {
    pub(crate) fn new(tasks: u32) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { cores: cores.max(2), workers: cores.max(MIN_WORKERS).min(tasks as usize) }
    }

    pub(crate) fn may_begin(self, load: &Load) -> bool {
        load.transactions == 0
            || load.since_last_began >= SLOW_TRANSACTION
            || (load.ready_bytes >= WORTHWHILE_BYTES && load.transactions < self.most(load))
    }

    /// Among how many transactions to share the tasks.
    pub(crate) fn sharers(self, load: &Load) -> usize {
        (load.ready_bytes / WORTHWHILE_BYTES).clamp(1, self.most(load))
    }

    fn most(self, load: &Load) -> usize {
        if load.queued_bytes >= HEAVY_BYTES { self.cores.min(self.workers) } else { self.workers }
    }
}
