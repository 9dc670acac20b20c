//! Times each way into the processor, on a small and a large input.

mod http;
mod idle;
mod kafka;
mod pages;
mod site;
mod store;
mod tools;
mod verbs;

use anyhow::Result;
use clap::{Parser, ValueEnum, value_parser};
use site::Broker;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Times the processor's interfaces, with default settings
///
/// One broker serves the whole run, and is warmed first. Each case gets a new application on it, with an empty
/// store. This program plays the application, inventory and payment of the order saga over Kafka: 90% of the orders
/// are confirmed, 5% are out of stock and 5% are declined. It fails if an output or an answer is wrong. A missed bar
/// is no failure. CPU is the instance's user and system time, and memory is its resident set.
#[derive(Parser)]
#[command(
    bin_name = "./dev bench --interfaces",
    after_help = "Examples:\n  ./dev bench --interfaces http tools\n  \
                  ./dev bench --interfaces store --finished 2000000 --open 200000"
)]
struct Args {
    #[arg(value_enum, value_name = "PART", default_values = ["kafka", "idle", "http", "tools"])]
    parts: Vec<Part>,
    /// For how long the broker's JVM is warmed
    #[arg(long, default_value_t = 30, value_name = "SECONDS")]
    warm: u64,
    /// The length of each timing [default: 4 for kafka, 20 for idle, 3 for http, 30 for store]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    seconds: Option<u64>,
    /// How many sagas with small payloads are under way at once, for a saturated rate
    #[arg(long, default_value_t = 20_000, value_name = "SAGAS", value_parser = value_parser!(u64).range(1..=100_000))]
    in_flight: u64,
    /// For tools: how many sagas the large store holds
    #[arg(long, default_value_t = 300_000, value_name = "SAGAS")]
    stored: u64,
    /// For store: how many finished sagas it is filled with
    #[arg(long, default_value_t = 10_000_000, value_name = "SAGAS", value_parser = value_parser!(u64).range(1_000..))]
    finished: u64,
    /// For store: how many sagas are left waiting for an outside event
    #[arg(long, default_value_t = 1_000_000, value_name = "SAGAS", value_parser = value_parser!(u64).range(1..))]
    open: u64,
    /// `cargo bench` passes this, and `cargo test --all-targets` doesn't.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Saturated, JSON and protobuf in turn, three times each, with small payloads and with 100 kB
    Kafka,
    /// An instance whose API has been used and that now has nothing to do, without and with an alert webhook
    Idle,
    /// POST /api/v1/sagas with an id, by one client and by many, each of which waits for its last answer
    Http,
    /// The command line's verbs as processes, and the console's pages, on a small store and on a large one
    Tools,
    /// Saturated on an empty store and on a full one, then restarts under load, and queries. At full size it needs
    /// about 15 GB of disk
    Store,
}

impl Args {
    fn span(&self, default_seconds: u64) -> Duration {
        Duration::from_secs(self.seconds.unwrap_or(default_seconds))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    if !args.bench {
        return Ok(());
    }
    println!("Kafka, the instance and the load share {} cores.", std::thread::available_parallelism()?);
    let broker = Broker::start().await?;
    broker.warm(Duration::from_secs(args.warm), args.in_flight).await?;
    for part in &args.parts {
        match part {
            Part::Kafka => kafka::measure(&broker, args.in_flight, args.span(4)).await?,
            Part::Idle => idle::measure(&broker, args.span(20)).await?,
            Part::Http => http::measure(&broker, args.span(3)).await?,
            Part::Tools => tools::measure(&broker, args.stored, args.in_flight).await?,
            Part::Store => store::measure(&broker, &args).await?,
        }
    }
    println!("\nEvery output and answer was as it should be.");
    Ok(())
}
