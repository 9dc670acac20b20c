//! The real task code, run by one thread on simulated time over an in-memory Kafka and store.
//!
//! Every choice is drawn from `fastrand`'s generator for the thread, which a run seeds. So a seed is a run.

mod audit;
mod contract;
mod disk;
mod kafka;
mod node;
mod process;
mod restores;
mod seeds;
mod shop;
mod witness;
mod world;

use sagastream_proto::Timestamp;

const TASKS: u32 = 3;
const DAWN: Timestamp = Timestamp::from_millis(1_800_000_000_000);

/// A promise that is broken on purpose, to show that a check notices.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    /// Offsets are accepted from anyone.
    NoFencing,
    /// A partition's end is given as its last stable offset.
    EndBeforeOpenTransactions,
    AbortedRecordsAreRead,
    TombstonesExpireAtOnce,
    /// A worker goes on after a commit in doubt.
    DoubtIsSuccess,
    /// The clock is told that the inputs are empty.
    ClockSeesNoInput,
    /// Fetches pass over a record now and then.
    InputIsSkipped,
}

fn chance(percent: u32) -> bool {
    fastrand::u32(..100) < percent
}
