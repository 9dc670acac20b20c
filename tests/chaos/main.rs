//! Steady orders on three brokers, three processors and the shop, under a seeded schedule of faults. Then
//! everything heals and is checked. `docs/chaos.md` is the manual.

mod checks;
mod cluster;
mod faults;
mod options;
mod output;
mod sabotage;
mod schedule;
mod system;

use anyhow::{Result, ensure};
use faults::Injector;
use options::Options;
use sagastream_auditor::{Pace, Progress, Run, Storefront, Workload, run_load};
use sagastream_stack::DataFolder;
use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use system::System;
use tokio::time::Instant;

const CANCEL_PERCENT: u8 = 5;

#[tokio::main(worker_threads = 1)]
async fn main() -> Result<ExitCode> {
    let Some(options) = Options::from_arguments() else {
        return Ok(ExitCode::SUCCESS);
    };
    let folder = DataFolder::temporary()?;
    let Err(error) = run(&folder, &options).await else {
        println!("Chaos passed with seed {}.", options.seed);
        return Ok(ExitCode::SUCCESS);
    };
    println!("\nChaos FAILED: {error:#}\n\nTo repeat it: {options}");
    println!("The logs are in {}", keep_logs(&folder, options.seed)?.display());
    Ok(ExitCode::FAILURE)
}

async fn run(folder: &DataFolder, options: &Options) -> Result<()> {
    println!("{options}\nStarting three brokers, Postgres, three processors and the shop.");
    let system = System::start(folder).await?;
    Storefront::new(&system.access)?.stock(&Workload::catalogue()).await?;
    if let Some(sabotage) = options.sabotage {
        sabotage.commit(&system).await?;
    }
    let findings = system
        .supervise(async {
            let run = take_orders_under_faults(&system, options).await?;
            println!("All {} orders have ended: {}", run.accepted.len(), run.latencies);
            checks::run(folder, &system, &run.accepted).await
        })
        .await?;
    ensure!(findings.is_empty(), "\n{}", findings.join("\n"));
    Ok(())
}

/// Orders come for the whole length of the run, and until the last fault has healed.
async fn take_orders_under_faults(system: &System, options: &Options) -> Result<Run> {
    let (progress, due, healed) = (Progress::default(), Cell::new(0), Cell::new(false));
    let (began, schedule) = (Instant::now(), schedule::draw(options));
    let orders = Workload::new(options.seed).cancelling(CANCEL_PERCENT).under_faults();
    let orders = orders.take_while(|_| !healed.get() || began.elapsed() < options.length());
    let orders = orders.inspect(|_| due.set(due.get() + 1));
    let report = |what: &str| {
        let (seconds, open) = (began.elapsed().as_secs_f64(), due.get() - progress.ended());
        println!("{seconds:>6.1} s {open:>6} open  {what}");
    };
    let faults = async {
        Injector { system, report: &report }.follow(&schedule, began).await?;
        report(&format!("all {} faults have healed", schedule.len()));
        healed.set(true);
        Ok(())
    };
    Ok(tokio::try_join!(run_load(&system.access, orders, Pace::Rate(options.rate), &progress), faults)?.0)
}

/// Copies the logs out of the data folder, which is about to be removed.
fn keep_logs(folder: &DataFolder, seed: u64) -> Result<PathBuf> {
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("chaos-{seed}"));
    fs::create_dir_all(&kept)?;
    for log in fs::read_dir(folder.logs()?)? {
        let log = log?;
        fs::copy(log.path(), kept.join(log.file_name()))?;
    }
    Ok(kept)
}
