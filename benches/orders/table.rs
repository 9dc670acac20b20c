//! The figures, as plain tables.

use sagastream_auditor::Latencies;
use sagastream_stack::Measured;
use std::time::Duration;

pub(crate) fn heading(unit: &str) {
    println!("\n{:<28}{:>12}{:>9}{:>9}{:>9}", "", format!("{unit}/s"), "p50 ms", "p95 ms", "p99 ms");
}

pub(crate) fn row(name: &str, rate: f64, latencies: &Latencies) {
    let [p50, p95, p99] = [50, 95, 99].map(|percent| latencies.percentile(percent).as_secs_f64() * 1e3);
    println!("{name:<28}{rate:>12.0}{p50:>9.0}{p95:>9.0}{p99:>9.0}");
}

/// A row for each process, and a column for each phase.
pub(crate) fn cpu(phases: &[(&str, Measured)]) {
    let Some((_, first)) = phases.first() else { return };
    let line = |title: &str, cell: &dyn Fn(&str, &Measured) -> String| {
        let cells =
            phases.iter().map(|(name, phase)| format!("  {:>1$}", cell(name, phase), name.len().max(6)));
        println!("{title:<20}{}", cells.collect::<String>());
    };
    let each =
        |time: Duration, phase: &Measured| format!("{:.0}", time.as_secs_f64() * 1e6 / phase.orders as f64);
    let total = |phase: &Measured| phase.cpu.iter().map(|(_, time)| *time).sum::<Duration>();
    println!();
    line("CPU µs an order", &|name, _| name.into());
    for (at, (process, _)) in first.cpu.iter().enumerate() {
        line(process, &|_, phase| each(phase.cpu[at].1, phase));
    }
    line("all", &|_, phase| each(total(phase), phase));
    line("cores kept busy", &|_, phase| format!("{:.2}", total(phase).div_duration_f64(phase.elapsed)));
}
