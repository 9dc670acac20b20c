//! What a full store costs: throughput, memory, restarts and queries.

use crate::Args;
use crate::site::{APPROVAL, Broker, PROGRESS, Pace, Plan, Site};
use anyhow::{Result, ensure};
use sagastream_auditor::Latencies;
use sagastream_rig::{Load, Meter, Order};
use serde_json::Value;
use std::fs;
use std::time::{Duration, Instant};

const REPORT_EVERY: u64 = 1_000_000;
const QUERY_ROUNDS: usize = 100;
const PAGE: usize = 50;

pub(crate) async fn measure(broker: &Broker, args: &Args) -> Result<()> {
    let mut site = broker.site(Plan { more_sagas: &[APPROVAL], ..Plan::default() }).await?;
    println!("\nA store that fills, with {} sagas in flight", args.in_flight);
    println!(
        "{:<9}{:>10}{:>10}{:>9}{:>14}{:>13}{:>11}",
        "Store", "Finished", "Open", "Sagas/s", "CPU µs/saga", "Resident MB", "Folder MB"
    );
    let empty = site.saturate(args.in_flight, args.span(30)).await?;
    report(&site, "empty", 0, empty)?;
    fill(&mut site, args).await?;
    let full = site.saturate(args.in_flight, args.span(30)).await?;
    report(&site, "full", args.open, full)?;
    let share = 100.0 * full.sagas_a_second / empty.sagas_a_second;
    println!("The full store's rate is {share:.0}% of the empty one's (bar: at least 75%)");
    println!("Peak memory: {:.0} MB (bar: 500 MB)", site.peak_megabytes()?);

    restart(&mut site, args.in_flight).await?;
    query(&mut site, args.open).await?;
    println!("Peak memory since the last restart: {:.0} MB", site.peak_megabytes()?);
    Ok(())
}

/// The open sagas are spread evenly among the finished ones. Their starts count as no saga in the rates.
async fn fill(site: &mut Site, args: &Args) -> Result<()> {
    let (first, mut opened) = (site.ended(), 0);
    let last = args.finished.max(first + args.open);
    site.driver.play().load = Load::InFlight(args.in_flight);
    while opened < args.open {
        let mark = last.min((site.ended() / REPORT_EVERY + 1) * REPORT_EVERY);
        let up_to_mark = async |site: &mut Site| {
            while site.ended() < mark || (mark == last && opened < args.open) {
                site.reach(site.ended() + PROGRESS).await?;
                let due = args.open.min((site.ended() - first) * args.open / (last - first));
                (opened..due).try_for_each(|number| site.start_other("approval", Order(number)).map(drop))?;
                opened = due;
            }
            Ok(())
        };
        let pace = site.pace_of(up_to_mark).await?;
        report(site, "filling", opened, pace)?;
    }
    site.drain().await?;
    site.until_total("counts?saga=approval&status=running", args.open).await
}

fn report(site: &Site, stage: &str, open: u64, pace: Pace) -> Result<()> {
    let Pace { sagas_a_second: rate, cpu_micros_a_saga: cpu } = pace;
    let (finished, resident) = (site.ended(), Meter::resident_megabytes(&site.instance.process)?);
    // A compaction may delete a file meanwhile.
    let sizes = fs::read_dir(&site.state_folder)?.filter_map(|file| Some(file.ok()?.metadata().ok()?.len()));
    let folder = sizes.sum::<u64>() >> 20;
    println!("{stage:<9}{finished:>10}{open:>10}{rate:>9.0}{cpu:>14.1}{resident:>13.0}{folder:>11}");
    Ok(())
}

async fn restart(site: &mut Site, in_flight: u64) -> Result<()> {
    println!("\nRestarts on the same folder, under full load");
    println!(
        "{:<10}{:>10}{:>26}{:>26}",
        "After", "Gone in", "Start to /ready (bar: 3s)", "Start to a saga's end"
    );
    site.driver.play().load = Load::InFlight(in_flight);
    for is_killed in [true, false] {
        site.run_for(Duration::from_secs(2)).await?;
        let (process, signalled) = (&mut site.instance.process, Instant::now());
        if is_killed {
            process.kill();
        } else {
            ensure!(process.stop().await?.success(), "the instance failed to stop\n{}", process.log_tail());
        }
        let (gone, began) = (signalled.elapsed(), Instant::now());
        process.respawn()?;
        site.instance.wait_until_ready().await?;
        let ready = began.elapsed();
        site.reach(site.ended() + 1).await?;
        let how = if is_killed { "kill -9" } else { "SIGTERM" };
        println!("{how:<10}{gone:>10.2?}{ready:>26.2?}{:>26.2?}", began.elapsed());
    }
    site.drain().await
}

async fn query(site: &mut Site, open: u64) -> Result<()> {
    let total = site.ended() + open;
    site.until_total("counts", total).await?;
    println!("\n{:<42}{:>9}{:>9}", format!("GET /api/v1/, with {total} sagas"), "p50", "p99");
    time(site, "sagas/{id}", || {
        let (id, state) = site.any_order();
        (format!("sagas/{id}"), move |saga: &Value| saga["state"] == state)
    })
    .await?;
    for (path, count) in [("sagas", total), ("sagas?status=running&order=oldest", open)] {
        let is_full = |page: &Value| page["sagas"].as_array().map(Vec::len) == Some(PAGE.min(count as usize));
        time(site, path, || (path.into(), is_full)).await?;
    }
    time(site, "overview", || ("overview".into(), |overview: &Value| overview["total"] == total)).await
}

/// `question` gives a path, and what is true of the right answer.
async fn time<F: Fn(&Value) -> bool>(
    site: &Site,
    name: &str,
    question: impl Fn() -> (String, F),
) -> Result<()> {
    let mut samples = Vec::new();
    for _ in 0..QUERY_ROUNDS {
        let ((path, is_right), began) = (question(), Instant::now());
        let answer = site.instance.api(&path).await?;
        samples.push(began.elapsed());
        ensure!(is_right(&answer) && answer["partial"] != true, "{path} was answered with {answer}");
    }
    let samples = Latencies::new(samples);
    println!("{name:<42}{:>9.1?}{:>9.1?}", samples.percentile(50), samples.percentile(99));
    Ok(())
}
