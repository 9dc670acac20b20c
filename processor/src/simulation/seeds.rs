//! The tests that run the simulation.

use super::Flaw;
use super::world::run;
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;

/// One seed, such as `17`, or a range, such as `0..10000`.
const VARIABLE: &str = "SAGASTREAM_SEEDS";
const DEFAULT_SEEDS: Range<u64> = 0..400;

/// What the default seeds must bring about, or they would pass for want of trying.
const EVENTS: [&str; 19] = [
    "crash, store kept",
    "crash, store lost",
    "crash, store rolled back",
    "crash, power cut",
    "freeze",
    "cut off",
    "evicted while it runs",
    "tasks are dealt anew",
    "offsets refused",
    "commit after eviction",
    "commit after its sender gave up",
    "a commit's answer is lost",
    "aborted by another instance",
    "transaction timed out",
    "tombstones expired",
    "forwarded",
    "a deadline passed",
    "order confirmed",
    "order not confirmed",
];

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var(VARIABLE).ok()?;
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let seeds = match text.split_once("..") {
        Some((start, end)) => number(start).zip(number(end)).map(|(start, end)| start..end),
        None => number(&text).map(|seed| seed..seed + 1),
    };
    let seeds = seeds.filter(|seeds| !seeds.is_empty());
    Some(seeds.unwrap_or_else(|| {
        panic!("{VARIABLE} is {text:?}: give a seed such as 17, or a range such as 0..1000")
    }))
}

#[test]
fn every_seed_is_safe_and_finishes() {
    let (seeds, mut events) = (chosen_seeds().unwrap_or(DEFAULT_SEEDS), BTreeMap::<_, u64>::new());
    let is_alone = seeds.end - seeds.start == 1;
    for seed in seeds.clone() {
        let ran =
            catch_unwind(|| run(seed, None, is_alone)).unwrap_or_else(|_| Err(anyhow::anyhow!("a panic")));
        let summary = ran.unwrap_or_else(|error| {
            panic!(
                "seed {seed} fails: {error:#}\nReplay it with:\n  \
                 {VARIABLE}={seed} cargo test -p sagastream-processor --lib every_seed -- --nocapture"
            )
        });
        summary.events.into_iter().for_each(|(event, count)| *events.entry(event).or_default() += count);
    }
    println!("seeds {seeds:?} pass: {events:#?}");
    if seeds == DEFAULT_SEEDS {
        EVENTS.iter().for_each(|event| assert!(events.contains_key(event), "no seed had: {event}"));
    }
}

#[test]
fn a_seed_repeats_exactly_and_differs_from_the_next() {
    let summaries = || Vec::from_iter((0..20).map(|seed| run(seed, None, false).unwrap()));
    let first = summaries();
    assert_eq!(first, std::thread::spawn(summaries).join().unwrap());
    assert!(first.windows(2).all(|pair| pair[0].digest != pair[1].digest));
}

fn assert_caught(flaw: Flaw, check: &str) {
    let fails =
        |&seed: &u64| run(seed, Some(flaw), false).is_err_and(|error| error.to_string().starts_with(check));
    let seed = DEFAULT_SEEDS.into_iter().find(fails);
    println!("{flaw:?} is caught by seed {seed:?}");
    assert!(seed.is_some(), "the check of {check} does not catch {flaw:?}");
}

#[test]
fn a_log_that_does_not_fence_is_caught() {
    assert_caught(Flaw::NoFencing, "exactly once");
}

#[test]
fn a_takeover_that_stops_before_an_open_transaction_is_caught() {
    assert_caught(Flaw::EndBeforeOpenTransactions, "exactly once");
}

#[test]
fn reading_aborted_records_is_caught() {
    assert_caught(Flaw::AbortedRecordsAreRead, "stores");
}

#[test]
fn a_missed_tombstone_is_caught() {
    assert_caught(Flaw::TombstonesExpireAtOnce, "rebuilding");
}

#[test]
fn taking_a_doubt_for_a_commit_is_caught() {
    assert_caught(Flaw::DoubtIsSuccess, "stores");
}

#[test]
fn a_deadline_that_passes_over_a_reply_is_caught() {
    assert_caught(Flaw::ClockSeesNoInput, "deadlines");
}

#[test]
fn lost_input_is_caught() {
    assert_caught(Flaw::InputIsSkipped, "progress");
}
