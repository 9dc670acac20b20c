//! `sagastream demo`: real orders through real servers, and an audit of the books.

mod report;
pub(crate) mod screen;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sagastream_auditor::{Books, Ending, Pace, Progress, Run, Storefront, Workload, audit, run_load};
use sagastream_proto::Encoding;
use sagastream_stack::{DataFolder, DatabaseServer, Extent, Kafka, Plan, Postgres, Role, Shop, wait_for};
use sagastream_transport::{KafkaSettings, ensure_topics};
use screen::{Task, say};
use std::path::PathBuf;
use std::time::Duration;

const ORDER_SAGA: &str = include_str!("../topology/sagas/order.toml");
const PAYMENT_FIRST: &str = include_str!("../topology/sagas/payment-first.toml");
const FIVE_STEPS: &str = include_str!("../topology/sagas/five-steps.toml");
const ORDERS: usize = 400;
const ORDERS_A_SECOND: u32 = 100;

/// Run the order saga on real Kafka and Postgres, and audit the books
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sagastream demo --keep
  sagastream demo --brokers localhost:9092 --database postgres://me@localhost/postgres

Its own Kafka needs Java 17, and comes from KAFKA_HOME or is fetched once through Maven. On your servers
it creates topics and databases under a new random prefix, and reads, changes and deletes nothing else.")]
pub(crate) struct Args {
    /// Start the whole shop, with its page, and leave it running afterwards until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Use this Kafka instead of starting one
    #[arg(long, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// Use this Postgres instead of starting one. Its user must be able to create databases
    #[arg(long, value_name = "URL")]
    database: Option<String>,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let stop = sagastream_transport::stop_on_signal()?;
    let mut stack = tokio::select! {
        stack = perform(&args) => stack?,
        () = stop.cancelled() => bail!("interrupted: everything is stopped"),
    };
    if args.keep {
        say(report::invitation(&stack.shop, stack.postgres.as_ref(), &stack.folder.logs()?));
        let kept = stack.shop.supervise(std::future::pending());
        tokio::select! { crash = kept => crash?, () = stop.cancelled() => {} }
    }
    stack.shop.stop().await?;
    drop((stack.kafka, stack.postgres, stack.folder));
    let hint = if args.keep { "" } else { " Add --keep to leave it up and place orders of your own." };
    say(format!("\nEverything is stopped.{hint}"));
    Ok(())
}

/// All that the demo has started. Dropping it ends the processes, in this order, and removes their data.
struct Stack {
    shop: Shop,
    kafka: Option<Kafka>,
    postgres: Option<Postgres>,
    folder: DataFolder,
}

async fn perform(args: &Args) -> Result<Stack> {
    say(screen::heading("Starting"));
    let mut stack = start(args).await?;
    let (shop, catalogue) = (&mut stack.shop, Workload::catalogue());
    let access = shop.access();
    shop.supervise(Storefront::new(&access)?.stock(&catalogue)).await?;

    say(screen::heading(&format!("Placing {ORDERS} orders, {ORDERS_A_SECOND} a second")));
    say("  Each reserves stock, then charges a card. One in 20 is out of stock, and one in 20 is declined.");
    let run = place_orders(shop).await?;
    let books = shop.supervise(Books::read_settled(&access)).await?;
    let audit = audit(&catalogue, &run.accepted, &books);
    ensure!(audit.is_clean(), "{audit}\n{}", shop.log_tails());

    for ending in Ending::ALL {
        // The last of its kind: the first ones met processes that were still warming up.
        let order =
            run.accepted.iter().rfind(|it| it.order.should_end == [ending]).context("no order ended so")?;
        let path = format!("/api/v1/sagas/{}", order.saga_id);
        let ended = async || {
            Ok(shop.get(Role::Processor, &path).await.map(Some)?.filter(|it| it["state"] == ending.status()))
        };
        say(report::story(ending, order, &catalogue, wait_for("the saga's history", ended).await?)?);
    }
    say(report::clean_audit(&audit));
    Ok(stack)
}

async fn start(args: &Args) -> Result<Stack> {
    let (sagastream, shop) = binaries()?;
    let folder = DataFolder::temporary()?;
    let (postgres, database) = postgres(&folder, args.database.as_deref()).await?;
    let (kafka, brokers) = kafka(&folder, args.brokers.as_deref()).await?;

    let shared = kafka.is_none() || postgres.is_none();
    let prefix = if shared { Plan::unique_prefix("demo") } else { String::new() };
    if shared {
        say(format!(
            "  What the demo creates on your servers stays there, under names that begin with {prefix}"
        ));
    }
    let (extent, services) = match args.keep {
        true => (Extent::Whole { payment_first: PAYMENT_FIRST.into(), five_steps: FIVE_STEPS.into() }, "six"),
        false => (Extent::OrderSaga, "three"),
    };
    let plan = Plan {
        sagastream,
        shop,
        saga: ORDER_SAGA.into(),
        extent,
        encoding: Encoding::Json,
        brokers,
        database,
        prefix,
    };
    let task = Task::start(format!("The processor, {services} services and a payment gateway simulator"));
    let shop = Shop::start(&folder, plan).await?;
    task.finish();
    Ok(Stack { shop, kafka, postgres, folder })
}

async fn postgres(folder: &DataFolder, given: Option<&str>) -> Result<(Option<Postgres>, DatabaseServer)> {
    if let Some(url) = given {
        // Parsed here because clap's error would repeat the URL, with its password.
        let server: DatabaseServer = url.parse().context("--database is not usable")?;
        let task = Task::start(format!("Your Postgres at {server}"));
        server.connect().await?;
        task.finish();
        return Ok((None, server));
    }
    let task = Task::start("Postgres");
    let postgres = Postgres::start(folder).await?;
    task.finish();
    let server = postgres.server().clone();
    Ok((Some(postgres), server))
}

async fn kafka(folder: &DataFolder, given: Option<&str>) -> Result<(Option<Kafka>, String)> {
    if let Some(brokers) = given {
        let task = Task::start(format!("Your Kafka at {brokers}"));
        ensure_topics(&KafkaSettings::new(brokers), &[]).await?;
        task.finish();
        return Ok((None, brokers.into()));
    }
    let kafka = own_kafka(folder).await?;
    let brokers = kafka.brokers();
    Ok((Some(kafka), brokers))
}

pub(crate) async fn own_kafka(folder: &DataFolder) -> Result<Kafka> {
    // A first fetch prints a line, which a spinner would garble.
    Kafka::fetch(folder).await?;
    let task = Task::start("Apache Kafka");
    let kafka = Kafka::start(folder).await?;
    task.finish();
    Ok(kafka)
}

/// This program, and `shop` beside it.
fn binaries() -> Result<(PathBuf, PathBuf)> {
    let sagastream = std::env::current_exe()?;
    let shop = sagastream.with_file_name("shop");
    let missing = || anyhow!("the demo needs the program {}: `./dev build` builds both", shop.display());
    if shop.is_file() { Ok((sagastream, shop)) } else { Err(missing()) }
}

async fn place_orders(shop: &mut Shop) -> Result<Run> {
    let (access, progress, bar) = (shop.access(), Progress::default(), screen::Bar::new(ORDERS));
    let load = shop.supervise(run_load(
        &access,
        Workload::new(1).take(ORDERS),
        Pace::Rate(ORDERS_A_SECOND),
        &progress,
    ));
    tokio::pin!(load);
    let run = loop {
        let outcome = tokio::time::timeout(Duration::from_millis(50), &mut load).await;
        bar.show(progress.accepted(), progress.ended());
        if let Ok(run) = outcome {
            break run?;
        }
    };
    drop(bar);
    say(screen::ticked(&format!("{} accepted, {} ended", progress.accepted(), progress.ended())));
    Ok(run)
}
