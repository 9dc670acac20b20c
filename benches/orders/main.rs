//! The whole shop, through `POST /orders`: its highest rate, and its latency at a steady one.
//! Kafka, Postgres, the shop's processes and the load all share this machine.

mod bridge;
mod commands;
mod handlers;
mod table;
mod tour;

use anyhow::Result;
use clap::{Parser, value_parser};
use sagastream_auditor::{Pace, Workload};
use sagastream_proto::Encoding;
use sagastream_stack::{Extent, Role, Trial};
use std::path::Path;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SAGASTREAM: &str = env!("CARGO_BIN_EXE_sagastream");
const SHOP: &str = env!("CARGO_BIN_EXE_shop");

/// Places orders through POST /orders: 90% that can be confirmed, 5% out of stock and 5% declined.
///
/// The saturated phase is a closed loop, with a new order whenever one has ended. Its rate counts the time
/// from the first order until the last one's stock is sold. The steady phase is an open loop. Latency runs
/// from when an order was due until its final status is seen in the orders database. Each phase follows a
/// warm-up at its own pace. Postgres syncs every commit, and the run fails unless the audit of all the orders
/// is clean. CPU times need Linux.
#[derive(Parser)]
#[command(bin_name = "./dev bench", after_help = "Example: ./dev bench --warm-up 5 --seconds 10")]
struct Args {
    /// Orders in flight in the saturated phase; 0 skips it
    #[arg(long, default_value_t = 4000, value_name = "ORDERS")]
    in_flight: u32,
    /// Orders a second in the steady phase; 0 skips it
    #[arg(long, default_value_t = 200)]
    rate: u32,
    /// The length of each measured phase [default: 30, or 5 with --tour]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// The length of the first warm-up, in which the broker's JVM compiles its hot code. The second is a
    /// sixth as long
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    warm_up: u32,
    /// How long the gateway simulator takes over each call
    #[arg(long, default_value_t = 0, value_name = "MS")]
    gateway_delay: u64,
    /// How many in a hundred of the orders are cancelled just after they are placed
    #[arg(long, default_value_t = 0, value_name = "PERCENT", value_parser = value_parser!(u8).range(..=100))]
    cancel: u8,
    /// Of the orders' messages: json or protobuf
    #[arg(long, default_value = "json")]
    encoding: Encoding,
    /// Instead, after one warm-up, saturate each in turn: the example sagas and odd mixes of orders, with all
    /// six services running; then the kit's two kinds of handler and the bridge, with commands sent straight
    /// to their topics and each effect counted
    #[arg(long, conflicts_with_all = ["in_flight", "rate", "gateway_delay", "cancel"])]
    tour: bool,
    /// `cargo bench` passes this, and `cargo test --all-targets` doesn't.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    async fn start(&self, extent: Extent) -> Result<Trial> {
        println!(
            "Kafka, Postgres, the shop and the load share {} cores.",
            std::thread::available_parallelism()?
        );
        Trial::start(Path::new(SAGASTREAM), Path::new(SHOP), extent, self.encoding).await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    match (args.bench, args.tour) {
        (false, _) => Ok(()),
        (true, false) => steady_then_saturated(&args).await,
        (true, true) => tour::run(&args).await,
    }
}

async fn steady_then_saturated(args: &Args) -> Result<()> {
    let mut trial = args.start(Extent::OrderSaga).await?;
    let faults = serde_json::json!({ "delayMs": args.gateway_delay });
    trial.shop.put(Role::GatewaySimulator, "/faults", &faults).await?;
    let (mut workload, mut phases) = (Workload::new(1).cancelling(args.cancel), Vec::new());
    table::heading("orders");
    // Many small requests, and a spare core, get the broker's code compiled far sooner than saturation does.
    for (name, pace) in [("steady", Pace::Rate(args.rate)), ("saturated", Pace::InFlight(args.in_flight))] {
        if matches!(pace, Pace::InFlight(0) | Pace::Rate(0)) {
            continue;
        }
        let warm_up = if phases.is_empty() { args.warm_up } else { args.warm_up / 6 };
        trial.run(workload.by_ref(), pace, warm_up).await?;
        let measured = trial.run(workload.by_ref(), pace, args.seconds.unwrap_or(30)).await?;
        let rate = if let Pace::Rate(offered) = pace { offered.into() } else { measured.rate() };
        table::row(name, rate, &measured.latencies);
        phases.push((name, measured));
    }
    table::cpu(&phases);
    println!("\n{}", trial.audit().await?);
    trial.shop.stop().await
}
