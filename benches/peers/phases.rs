//! The loads that a subject is put under, and what is measured of each.

use anyhow::{Result, ensure};
use sagastream_auditor::{Latencies, Pace};
use sagastream_rig::Meter;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// The account of the process that runs the sagas.
pub(crate) const ORCHESTRATOR: &str = "orchestrator";

/// A rate isn't held once the orders of this many seconds are under way.
pub(crate) const BACKLOG_SECONDS: u32 = 2;

/// A phase is suspect if the rest of the machine used more than this share of the CPU time.
const MAX_OTHER_SHARE: f64 = 0.1;

/// In seconds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lengths {
    pub warm_up: u32,
    pub seconds: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Load {
    Saturated,
    /// Orders a second.
    Rate(u32),
}

impl Load {
    pub(crate) const LIGHT: Self = Self::Rate(200);
    pub(crate) const HEAVY: Self = Self::Rate(5_000);
}

impl fmt::Display for Load {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Saturated => out.pad("saturated"),
            Self::Rate(rate) => out.pad(&format!("{rate}/s")),
        }
    }
}

/// A warm-up, and then a measurement under the same load. One of no seconds is left out.
#[derive(Clone, Copy)]
pub(crate) struct Phase {
    pub pace: Pace,
    pub warm_up: u32,
    pub seconds: u32,
}

/// What a load saw. Every order that it placed has ended as it should.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub sagas: u64,
    /// Orders that fell due behind a backlog, and weren't placed.
    pub shed: u64,
    pub seconds: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Outcome {
    pub(crate) fn new(sagas: usize, elapsed: Duration, latencies: &Latencies) -> Self {
        let [p50_ms, p99_ms] = [50, 99].map(|percent| latencies.percentile(percent).as_secs_f64() * 1e3);
        Self { sagas: sagas as u64, shed: 0, seconds: elapsed.as_secs_f64(), p50_ms, p99_ms }
    }
}

/// One measured phase.
#[derive(Serialize, Deserialize)]
pub(crate) struct Figures {
    pub load: Load,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// By account, for one saga.
    pub cpu_us: BTreeMap<String, f64>,
    /// By account, at the peak since the start of the run.
    pub megabytes: BTreeMap<String, f64>,
}

impl Figures {
    pub(crate) fn rate(&self) -> f64 {
        self.outcome.sagas as f64 / self.outcome.seconds
    }

    pub(crate) fn is_held(&self) -> bool {
        let Outcome { shed, p99_ms, .. } = self.outcome;
        self.load == Load::Saturated || (shed == 0 && p99_ms <= f64::from(BACKLOG_SECONDS) * 1e3)
    }

    /// Of everything that takes part, the servers and the load included.
    pub(crate) fn whole_cpu_us(&self) -> f64 {
        self.cpu_us.iter().filter(|(name, _)| *name != Meter::OTHER).map(|(_, used)| used).sum()
    }

    pub(crate) fn is_disturbed(&self) -> bool {
        self.cpu_us.values().sum::<f64>() * (1.0 - MAX_OTHER_SHARE) > self.whole_cpu_us()
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |accounts: &BTreeMap<String, f64>, digits: usize| {
            accounts.iter().map(|(name, it)| format!("{name} {it:.digits$}")).collect::<Vec<_>>().join(", ")
        };
        let Outcome { shed, p50_ms, p99_ms, .. } = self.outcome;
        write!(
            out,
            "  {:<10} {:.0} sagas/s, p50 {p50_ms:.1} ms, p99 {p99_ms:.1} ms",
            self.load,
            self.rate()
        )?;
        if !self.is_held() {
            write!(out, "; NOT HELD, with {shed} orders shed")?;
        }
        if self.is_disturbed() {
            write!(out, "; DISTURBED: other CPU is over a tenth")?;
        }
        write!(out, "\n{:13}CPU a saga, µs: {}", "", list(&self.cpu_us, 1))?;
        write!(out, "\n{:13}peak memory, MB: {}", "", list(&self.megabytes, 0))
    }
}

/// Goes through the phases, and prints each one's figures. `place` keeps a pace for so many seconds, and
/// returns once its orders have ended.
pub(crate) async fn measure(
    phases: &[Phase],
    meter: &Meter,
    mut place: impl AsyncFnMut(Pace, u32) -> Result<Outcome>,
) -> Result<Vec<Figures>> {
    let mut measured = Vec::new();
    for &Phase { pace, warm_up, seconds } in phases {
        if warm_up > 0 {
            place(pace, warm_up).await?;
        }
        if seconds == 0 {
            continue;
        }
        let (outcome, mut cpu_us) = meter.during(place(pace, seconds)).await?;
        ensure!(outcome.sagas > 0, "no order ended");
        cpu_us.values_mut().for_each(|used| *used *= 1e6 / outcome.sagas as f64);
        let load = if let Pace::Rate(rate) = pace { Load::Rate(rate) } else { Load::Saturated };
        let figures = Figures { load, outcome, cpu_us, megabytes: meter.megabytes()? };
        println!("{figures}");
        measured.push(figures);
    }
    Ok(measured)
}
