//! The whole shop, through `POST /orders`: latency at a steady rate, and the highest rate sustained.
//! Kafka, Postgres, the five processes and the load all share this machine.

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use sagastream_auditor::{Accepted, Books, Latencies, Progress, Storefront, Workload, audit, run_load};
use sagastream_proto::Encoding;
use sagastream_stack::{DataFolder, Extent, Kafka, Lifespan, Plan, Postgres, Role, Shop};
use std::time::Duration;

/// A rate is sustained if its p99 stays within this, beyond the gateway's delay. Past the shop's capacity a
/// backlog builds up, and in an open loop that shows as latency.
const SUSTAINED_P99: Duration = Duration::from_secs(1);

/// Places orders in an open loop: 90% that can be confirmed, 5% out of stock and 5% declined. Latency runs
/// from when an order was due until its final status is seen in the orders database. Fails unless the
/// audit of all the orders is clean.
#[derive(Parser)]
#[command(bin_name = "./dev bench", after_help = "Example: ./dev bench --warm-up 5 --seconds 10 --steps 0")]
struct Args {
    /// Orders a second in the steady run
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(1..))]
    rate: u32,
    /// The length of the steady run
    #[arg(long, default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Seconds at the same rate before it, which are audited and not measured. The broker's JVM needs about
    /// two minutes of a small machine to compile its hot code
    #[arg(long, default_value_t = 120, value_name = "SECONDS")]
    warm_up: u32,
    /// How many rates to try in the search for the highest
    #[arg(long, default_value_t = 4)]
    steps: u32,
    /// The first rate to try
    #[arg(long, default_value_t = 1000, value_name = "RATE", value_parser = value_parser!(u32).range(1..))]
    first_step: u32,
    /// How long each rate must be held
    #[arg(long, default_value_t = 30, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    step_seconds: u32,
    /// How long the gateway simulator takes over each call
    #[arg(long, default_value_t = 0, value_name = "MS")]
    gateway_delay: u64,
    /// How many in a hundred of the orders are cancelled just after they are placed
    #[arg(long, default_value_t = 0, value_name = "PERCENT", value_parser = value_parser!(u8).range(..=100))]
    cancel: u8,
    /// Of the messages: json or protobuf
    #[arg(long, default_value = "json")]
    encoding: Encoding,
    /// `cargo bench` passes this, and `cargo test --all-targets` doesn't.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn sustained_p99(&self) -> Duration {
        SUSTAINED_P99 + Duration::from_millis(self.gateway_delay)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    if !args.bench {
        return Ok(());
    }
    let folder = DataFolder::temporary()?;
    let (kafka, postgres) =
        tokio::try_join!(Kafka::start_for(&folder, Lifespan::Long), Postgres::start(&folder))?;
    let plan = Plan {
        sagastream: env!("CARGO_BIN_EXE_sagastream").into(),
        shop: env!("CARGO_BIN_EXE_shop").into(),
        saga: include_str!("../topology/sagas/order.toml").into(),
        extent: Extent::OrderSaga,
        encoding: args.encoding,
        brokers: kafka.brokers(),
        database: postgres.server().clone(),
        prefix: String::new(),
    };
    let shop = Shop::start(&folder, plan).await?;
    let (access, catalogue) = (shop.access(), Workload::catalogue());
    Storefront::new(&access)?.stock(&catalogue).await?;
    shop.put(Role::GatewaySimulator, "/faults", &serde_json::json!({ "delayMs": args.gateway_delay }))
        .await?;
    let mut bench = Bench { shop, workload: Workload::new(1).cancelling(args.cancel), accepted: Vec::new() };

    println!("Kafka, Postgres, the shop and the load share {} cores.", std::thread::available_parallelism()?);
    if args.warm_up > 0 {
        bench.hold("warm-up", args.rate, args.warm_up).await?;
    }
    bench.hold("steady", args.rate, args.seconds).await?;
    if args.steps > 0 {
        match bench.search(&args).await? {
            (0, _) => println!("No rate that was tried was sustained."),
            (rate, failed) => println!(
                "Highest rate sustained: {}{rate} orders/s (for {} s, with a p99 within {:?}).",
                if failed.is_some() { "" } else { "at least " },
                args.step_seconds,
                args.sustained_p99(),
            ),
        }
    }

    let books = bench.shop.supervise(Books::read_settled(&access)).await?;
    let audit = audit(&catalogue, &bench.accepted, &books);
    ensure!(audit.is_clean(), "{audit}\n{}", bench.shop.log_tails());
    println!("{audit}");
    bench.shop.stop().await
}

struct Bench {
    shop: Shop,
    workload: Workload,
    accepted: Vec<Accepted>,
}

impl Bench {
    /// Returns once every order has ended, so that the next phase inherits no backlog.
    async fn hold(&mut self, phase: &str, rate: u32, seconds: u32) -> Result<Latencies> {
        let (access, progress) = (self.shop.access(), Progress::default());
        let orders = self.workload.by_ref().take(rate as usize * seconds as usize);
        let run = self.shop.supervise(run_load(&access, orders, rate, &progress)).await?;
        println!("{phase:<8} {rate:>6} orders/s for {seconds:>3} s: {}", run.latencies);
        self.accepted.extend(run.accepted);
        Ok(run.latencies)
    }

    /// Climbs by half until a rate fails, then bisects. Gives the highest rate that held and the lowest
    /// that didn't.
    async fn search(&mut self, args: &Args) -> Result<(u32, Option<u32>)> {
        let (mut held, mut failed, mut rate) = (0, None, args.first_step);
        for _ in 0..args.steps {
            if self.hold("step", rate, args.step_seconds).await?.percentile(99) <= args.sustained_p99() {
                held = rate;
            } else {
                failed = Some(rate);
            }
            rate = failed.map_or(held + held.div_ceil(2), |failed| (held + failed).div_ceil(2));
        }
        Ok((held, failed))
    }
}
