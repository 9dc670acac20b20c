//! What to run: `./dev chaos` passes options, and `cargo test` its own arguments.

use crate::sabotage::Sabotage;
use clap::{Parser, ValueEnum, value_parser};
use std::fmt;
use std::time::Duration;

/// The short run's name as a test.
const TEST: &str = "a_short_chaos_run_loses_and_repeats_nothing";

const SHORT_RUN: Options = Options { seed: 1, minutes: 0.7, rate: 30, sabotage: None };

/// Takes steady orders on three brokers, three processors and the shop while faults strike them. Then heals,
/// and fails unless the books, the sagas, the topics and the stores are all right.
#[derive(Parser)]
#[command(bin_name = "./dev chaos", after_help = "Example: ./dev chaos --seed 7 --minutes 2")]
pub(crate) struct Options {
    /// Decides the orders and the schedule of faults
    #[arg(long, value_name = "N", default_value_t = fastrand::u64(..1_000_000), hide_default_value = true)]
    pub(crate) seed: u64,
    /// How long faults go on
    #[arg(long, value_name = "M", default_value_t = 10.0, value_parser = minutes)]
    minutes: f64,
    /// Orders a second
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(1..))]
    pub(crate) rate: u32,
    /// Switch a safeguard off from outside, to see the run fail
    #[arg(long, value_name = "WHAT")]
    pub(crate) sabotage: Option<Sabotage>,
}

impl Options {
    /// `None` if `cargo test` wants nothing run.
    pub(crate) fn from_arguments() -> Option<Self> {
        let arguments: Vec<String> = std::env::args().skip(1).collect();
        if arguments.first().is_some_and(|first| first == "--by-hand") {
            let mut options = Self::parse_from(arguments);
            // A new owner does not start while a former one writes without a gap, which no proxy can switch off.
            if matches!(options.sabotage, Some(Sabotage::Fencing)) {
                options.rate = options.rate.min(SHORT_RUN.rate);
            }
            return Some(options);
        }
        let harness = Harness::parse();
        if harness.list && harness.selects(TEST) {
            println!("{TEST}: test");
        }
        (!harness.list && harness.selects(TEST)).then_some(SHORT_RUN)
    }

    /// A sabotage shows within half a minute.
    pub(crate) fn length(&self) -> Duration {
        let minutes = if self.sabotage.is_some() { self.minutes.min(0.5) } else { self.minutes };
        Duration::from_secs_f64(minutes * 60.0)
    }
}

/// The command that repeats the run.
impl fmt::Display for Options {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "./dev chaos --seed {} --minutes {} --rate {}", self.seed, self.minutes, self.rate)?;
        let sabotage = self.sabotage.and_then(|sabotage| sabotage.to_possible_value());
        sabotage.map_or(Ok(()), |value| write!(out, " --sabotage {}", value.get_name()))
    }
}

fn minutes(text: &str) -> Result<f64, &'static str> {
    let minutes = text.parse().ok().filter(|minutes| (0.1..=600.0).contains(minutes));
    minutes.ok_or("expected a number from 0.1 to 600")
}

/// The arguments of Rust's own test harness. Those that are hidden make no difference to one test.
#[derive(Parser)]
struct Harness {
    filters: Vec<String>,
    #[arg(long)]
    skip: Vec<String>,
    #[arg(long)]
    exact: bool,
    #[arg(long)]
    list: bool,
    #[arg(long, alias = "bench")]
    ignored: bool,
    #[arg(long, short, hide = true, action = clap::ArgAction::Count)]
    #[arg(aliases = ["nocapture", "no-capture", "show-output", "include-ignored", "test", "report-time"])]
    quiet: u8,
    #[arg(long, short = 'Z', hide = true, aliases = ["test-threads", "color", "logfile"])]
    format: Vec<String>,
}

impl Harness {
    fn selects(&self, test: &str) -> bool {
        let matches = |pattern: &String| if self.exact { test == pattern } else { test.contains(pattern) };
        let wanted = self.filters.is_empty() || self.filters.iter().any(matches);
        wanted && !self.ignored && !self.skip.iter().any(matches)
    }
}
