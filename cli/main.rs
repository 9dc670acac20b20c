//! The `sagastream` command.

mod abandon;
mod action;
mod allocator;
mod application;
mod bridge;
mod bulk;
mod cancel;
mod check;
mod client;
mod completions;
mod confirm;
mod conform;
mod count;
mod dead_letters;
mod definitions;
mod demo;
mod describe;
mod dev;
mod doctor;
mod event;
mod exit;
mod filter;
mod graph;
mod help;
mod history;
mod init;
mod list;
mod output;
mod paging;
mod payload;
mod resolve;
mod retry;
mod run;
mod saga_file;
mod schema;
mod signature;
mod start;
mod status;
mod tasks;
mod verify;
mod view;

use clap::{CommandFactory, FromArgMatches, Parser};
use std::process::ExitCode;

/// A saga orchestrator for teams that run Kafka and Postgres.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  sagastream init booking.toml && sagastream dev booking.toml
  sagastream describe order-5001

Each verb's --help has examples. Those that look or act ask the instance at --url or SAGASTREAM_URL."
)]
// In the order of the help, which `help` divides under headings.
enum Verb {
    Init(init::Args),
    Check(check::Args),
    Graph(graph::Args),
    Schema(schema::Args),
    Conform(conform::Args),
    Demo(demo::Args),
    Dev(dev::Args),
    Run(run::Args),
    Bridge(bridge::Args),
    Verify(verify::Args),
    Status(status::Args),
    Doctor(doctor::Args),
    Describe(describe::Args),
    History(history::Args),
    List(list::Args),
    Count(count::Args),
    Definitions(definitions::Args),
    Tasks(tasks::Args),
    Start(start::Args),
    Cancel(cancel::Args),
    Event(event::Args),
    Retry(retry::Args),
    Resolve(resolve::Args),
    Abandon(abandon::Args),
    DeadLetters(dead_letters::Args),
    Completions(completions::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    allocator::tune();
    let matches = help::with_headings(Verb::command()).get_matches();
    let ended = match Verb::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Verb::Abandon(args) => abandon::run(args).await,
        Verb::Bridge(args) => bridge::run(args).await,
        Verb::Cancel(args) => cancel::run(args).await,
        Verb::Check(args) => check::run(&args),
        Verb::Completions(args) => completions::run(&args, Verb::command()),
        Verb::Conform(args) => conform::run(args).await,
        Verb::Count(args) => count::run(args).await,
        Verb::DeadLetters(args) => dead_letters::run(args).await,
        Verb::Definitions(args) => definitions::run(args).await,
        Verb::Demo(args) => demo::run(args).await,
        Verb::Describe(args) => describe::run(args).await,
        Verb::Dev(args) => dev::run(args).await,
        Verb::Doctor(args) => doctor::run(args).await,
        Verb::Event(args) => event::run(args).await,
        Verb::Graph(args) => graph::run(&args),
        Verb::History(args) => history::run(args).await,
        Verb::Init(args) => init::run(&args),
        Verb::List(args) => list::run(args).await,
        Verb::Resolve(args) => resolve::run(args).await,
        Verb::Retry(args) => retry::run(args).await,
        Verb::Run(args) => run::run(args).await,
        Verb::Schema(args) => schema::run(args),
        Verb::Start(args) => start::run(args).await,
        Verb::Status(args) => status::run(args).await,
        Verb::Tasks(args) => tasks::run(args).await,
        Verb::Verify(args) => verify::run(args),
    };
    ended.map_or_else(|error| exit::report(&error), |()| ExitCode::SUCCESS)
}
