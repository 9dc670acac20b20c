//! How long the API takes over an operator's questions, and what they cost the sagas meanwhile.

use crate::rig::Rig;
use anyhow::{Result, ensure};
use sagastream_auditor::Latencies;
use sagastream_rig::{Load, Order, Window};
use std::time::{Duration, Instant};

const ROUNDS: u32 = 100;

/// Between two questions, so that they meet the transactions at any point.
const GAP: Duration = Duration::from_millis(13);

/// With the goal for each, in milliseconds. `{id}` is a saga at random, and `{prefix}` the start of its id.
const QUESTIONS: [(&str, u32); 8] = [
    ("sagas/{id}", 10),
    ("sagas", 100),
    ("sagas?status=compensated&state=REJECTED", 100),
    ("sagas?status=completed&olderThan=10s&order=oldest", 100),
    ("sagas?prefix={prefix}", 100),
    ("counts", 100),
    ("overview", 100),
    ("tasks", 100),
];

pub(crate) async fn measure(rig: &mut Rig, rate: u32) -> Result<()> {
    rig.settle().await?;
    let stored = rig.ended();
    println!("\nQuestions to each instance in turn, with {stored} sagas stored and {rate} more a second");
    rig.driver.play().load = Load::steady(rate);
    // The broker's JVM has yet to compile what small transactions use.
    rest(rig).await;
    let before = rest(rig).await;

    println!("{:<62}{:>9}{:>9}{:>9}", "GET /api/v1/", "p50", "p99", "Goal");
    rig.driver.play().ledger.window = Window::open();
    for (question, goal_ms) in QUESTIONS {
        let mut samples = Vec::new();
        for instance in rig.instances.iter().cycle().take(ROUNDS as usize) {
            let id = Order(fastrand::u64(..stored)).saga_id();
            let (path, began) = (question.replace("{id}", &id).replace("{prefix}", &id[..3]), Instant::now());
            let answer = instance.api(&path).await?;
            samples.push(began.elapsed());
            let is_short = answer["total"].as_u64().is_some_and(|total| total < stored)
                || answer["sagas"].as_array().is_some_and(Vec::is_empty);
            ensure!(answer["partial"] != true && !is_short, "{path} was answered with {answer}");
            tokio::time::sleep(GAP).await;
        }
        let [p50, p99] = [50, 99].map(|percent| Latencies::new(samples.clone()).percentile(percent));
        println!("{question:<62}{p50:>9.1?}{p99:>9.1?}{goal_ms:>6} ms");
    }
    let during = rig.driver.play().ledger.window.mean_wait();
    let after = rest(rig).await;
    println!(
        "A saga's mean wait for an output: {before:.1?} before, {during:.1?} meanwhile, {after:.1?} after"
    );
    rig.drain().await
}

/// The sagas' mean wait while nothing is asked.
async fn rest(rig: &Rig) -> Duration {
    rig.driver.play().ledger.window = Window::open();
    tokio::time::sleep(GAP * ROUNDS * 4).await;
    rig.driver.play().ledger.window.mean_wait()
}
