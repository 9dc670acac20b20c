//! sagastream beside Kafka Streams and Restate, on the same work. README.md has the method.

mod chart;
mod driver;
mod install;
mod phases;
mod results;
mod subjects;
mod summary;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum, value_parser};
use phases::Lengths;
use results::{Results, Run};
use sagastream_proto::Timestamp;
use std::fs;
use std::path::PathBuf;
use subjects::Subject;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "Examples:
  ./dev bench --peers --only sagastream,streams-throughput --rounds 1
  ./dev bench --peers --results target/today.jsonl
  ./dev bench --peers --results target/today.jsonl --rounds 0 --chart target/today.svg";

/// Runs the order saga on sagastream, Kafka Streams and Restate in turn, each on fresh servers, and prints
/// medians, ranges and ratios. 90% of the orders can be confirmed, 5% are out of stock and 5% are declined.
/// Latency runs from when an order was due until its outcome is seen. An output that is wrong, repeated or
/// missing fails the run; a missed bar, or a rate that isn't held, doesn't. A round takes about ten minutes.
#[derive(Parser)]
#[command(bin_name = "./dev bench --peers", after_help = EXAMPLES)]
struct Args {
    /// Run only these, with commas between them
    #[arg(long, value_delimiter = ',', value_name = "SUBJECTS")]
    only: Vec<Subject>,
    /// How many times to run each. 0 only sums up the runs in --results
    #[arg(long, default_value_t = 3, requires_if("0", "results"))]
    rounds: u32,
    /// The length of each measured phase
    #[arg(long, default_value_t = 15, value_parser = value_parser!(u32).range(1..=3_600))]
    seconds: u32,
    /// The warm-up of an orchestrator's first phase. A shop's is twice this, and a later phase's half
    #[arg(long, default_value_t = 30, value_name = "SECONDS", value_parser = value_parser!(u32).range(..=3_600))]
    warm_up: u32,
    /// Add each run to this file as a line of JSON, and sum up all that it holds [default: a new file in
    /// target/peers]
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// Also draw the summary into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// `cargo bench` passes this, and `cargo test --all-targets` doesn't.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    if !args.bench {
        return Ok(());
    }
    let path = match &args.results {
        Some(path) => path.clone(),
        None => install::home()?.join(format!("{}.jsonl", Timestamp::now().to_string().replace(':', ""))),
    };
    let mut results = Results::read(&path)?;
    if args.rounds > 0 {
        measure(&args, &mut results).await?;
    }
    ensure!(!results.runs.is_empty(), "{} holds no runs", path.display());
    summary::print(&results);
    if let Some(path) = &args.chart {
        fs::write(path, chart::draw(&results)).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

async fn measure(args: &Args, results: &mut Results) -> Result<()> {
    let lengths = Lengths { warm_up: args.warm_up, seconds: args.seconds };
    let cores = std::thread::available_parallelism()?.get();
    results.prepare(lengths, cores)?;
    let mut subjects = Subject::value_variants().to_vec();
    subjects.retain(|subject| args.only.is_empty() || args.only.contains(subject));
    for subject in &subjects {
        subject.install()?;
    }
    for round in 1..=args.rounds {
        for &subject in &subjects {
            println!("\nRound {round} of {}: {subject}", args.rounds);
            let phases = subject.run(lengths).await.with_context(|| format!("{subject} failed"))?;
            results.add(Run { subject, cores, lengths, phases })?;
        }
    }
    Ok(())
}
