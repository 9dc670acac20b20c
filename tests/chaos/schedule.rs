//! Which fault strikes what, and when.

use crate::options::Options;
use crate::sabotage::Sabotage;
use fastrand::Rng;
use std::ops::Range;
use std::time::Duration;

/// The mean time between faults.
const SPACING: Duration = Duration::from_secs(8);

/// What is done to a process.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Blow {
    Kill,
    Freeze,
    Restart,
}

/// What is done to the connections through a proxy.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Line {
    /// Cut every second, and let through again at once.
    Cut,
    Refuse,
    Delay,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Processor(Blow),
    /// A processor is killed, and its state folder deleted.
    Wipe,
    /// A processor loses its tasks, and works on because the news is held up.
    Zombie,
    Broker(Blow),
    BrokerLine(Line),
    Service(Blow),
    Postgres(Blow),
    PostgresLine(Line),
}

/// A kind of fault, and for how many milliseconds it may last.
type Card = (Kind, Range<u64>);

/// Each round of a run deals the whole deck in a new order. A short run deals the first [`FEWEST_FAULTS`].
/// A group gives up on a member, and the cluster on a broker, after 6 s.
const DECK: &[Card] = &[
    (Kind::Processor(Blow::Kill), 0..3_000),
    (Kind::Processor(Blow::Freeze), 7_000..12_000),
    (Kind::Wipe, 0..2_000),
    (Kind::Zombie, 4_000..4_500),
    (Kind::Broker(Blow::Kill), 0..5_000),
    (Kind::Service(Blow::Kill), 0..2_000),
    (Kind::Postgres(Blow::Kill), 0..2_000),
    (Kind::PostgresLine(Line::Delay), 2_000..6_000),
    (Kind::BrokerLine(Line::Cut), 1_000..4_000),
    (Kind::Processor(Blow::Kill), 7_000..15_000),
    (Kind::Processor(Blow::Freeze), 500..5_000),
    (Kind::Processor(Blow::Restart), 0..8_000),
    (Kind::Broker(Blow::Freeze), 2_000..10_000),
    (Kind::Broker(Blow::Restart), 0..3_000),
    (Kind::BrokerLine(Line::Refuse), 1_000..5_000),
    (Kind::BrokerLine(Line::Delay), 2_000..8_000),
    (Kind::Service(Blow::Kill), 0..4_000),
    (Kind::Service(Blow::Freeze), 1_000..12_000),
    (Kind::Service(Blow::Restart), 0..2_000),
    (Kind::Postgres(Blow::Freeze), 1_000..5_000),
    (Kind::Postgres(Blow::Restart), 0..2_000),
    (Kind::PostgresLine(Line::Cut), 1_000..3_000),
    (Kind::PostgresLine(Line::Refuse), 1_000..3_000),
];

const FEWEST_FAULTS: usize = 9;

#[derive(Debug)]
pub(crate) struct Fault {
    /// From the start of the run. A fault waits for longer while its target is recovering from another.
    pub(crate) at: Duration,
    pub(crate) kind: Kind,
    /// Chooses among targets of the same kind.
    pub(crate) pick: usize,
    pub(crate) lasts: Duration,
}

/// The faults of a run, in order of time. The same options give the same faults.
pub(crate) fn draw(options: &Options) -> Vec<Fault> {
    let (mut random, length) = (Rng::with_seed(options.seed), options.length());
    let count = length.div_duration_f64(SPACING) as usize;
    let (deck, count) = match options.sabotage {
        None => (DECK, count.max(FEWEST_FAULTS)),
        Some(Sabotage::Fencing) => (&DECK[3..4], 3),
        Some(Sabotage::Dedup) => (&DECK[5..7], 4),
    };
    let mut cards: Vec<&Card> = deck.iter().cycle().take(count).collect();
    cards.chunks_mut(deck.len()).for_each(|round| random.shuffle(round));

    // Each falls anywhere in its own share of the time, so that some come together.
    let share = length / count as u32;
    let fault = |(place, (kind, millis)): (usize, &Card)| Fault {
        at: share.mul_f64(place as f64 + random.f64()),
        kind: *kind,
        pick: random.u16(..).into(),
        lasts: Duration::from_millis(random.u64(millis.clone())),
    };
    cards.into_iter().enumerate().map(fault).collect()
}
