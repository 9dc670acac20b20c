//! Several instances of the processor: throughput as they are added, queries, pauses as they come and go,
//! and a cold restore. The broker, the instances and the load all share this machine.

mod group;
mod growth;
mod pauses;
mod queries;
mod restore;
mod rig;

use anyhow::{Result, anyhow};
use clap::{Parser, value_parser};
use rig::Rig;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const APP: &str = "scaling";
const TASKS: u32 = sagastream_transport::DEFAULT_PARTITIONS;

/// Runs the order saga on one to three instances, and plays the application, inventory and payment over
/// Kafka: 90% of the orders can be confirmed, 5% are out of stock and 5% are declined. Fails unless every saga
/// ends once and as it should. A missed goal is no failure.
#[derive(Parser)]
#[command(bin_name = "./dev bench --scaling", after_help = "Example: ./dev bench --scaling --sagas 100000")]
struct Args {
    /// How many sagas to store, at least, while throughput is measured
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1_000..))]
    sagas: u64,
    /// How many sagas are under way at once while throughput is measured
    #[arg(long, default_value_t = 20_000, value_name = "SAGAS", value_parser = value_parser!(u64).range(1..=100_000))]
    in_flight: u64,
    /// Sagas a second while pauses are measured
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(1..=10_000))]
    rate: u32,
    /// `cargo bench` passes this, and `cargo test --all-targets` doesn't.
    #[arg(long, hide = true)]
    bench: bool,
}

// The proxy works on the other thread, so this one may block.
#[tokio::main(worker_threads = 1)]
async fn main() -> Result<()> {
    let args = Args::parse();
    if !args.bench {
        return Ok(());
    }
    let mut rig = Rig::start().await?;
    println!("Kafka, the instances and the load share {} cores.", std::thread::available_parallelism()?);
    measure(&mut rig, &args).await.map_err(|error| anyhow!("{error:#}\n{}", rig.log_tails()))?;
    println!("\nAll {} sagas ended once, and as they should.", rig.ended());
    Ok(())
}

async fn measure(rig: &mut Rig, args: &Args) -> Result<()> {
    growth::measure(rig, args.sagas, args.in_flight).await?;
    queries::measure(rig, args.rate).await?;
    pauses::measure(rig, args.rate).await?;
    restore::measure(rig).await
}
