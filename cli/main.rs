//! The `sagastream` command.

mod bridge;
mod check;
mod conform;
mod demo;
mod graph;
mod init;
mod output;
mod run;
mod saga_file;
mod schema;
mod verify;

use clap::Parser;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A saga orchestrator for teams that run Kafka and Postgres.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  sagastream init order.toml && sagastream check order.toml")]
enum Verb {
    Bridge(bridge::Args),
    Check(check::Args),
    Conform(conform::Args),
    Demo(demo::Args),
    Graph(graph::Args),
    Init(init::Args),
    Run(run::Args),
    Schema(schema::Args),
    Verify(verify::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let ended = match Verb::parse() {
        Verb::Bridge(args) => bridge::run(args).await,
        Verb::Check(args) => check::run(&args),
        Verb::Conform(args) => conform::run(args).await,
        Verb::Demo(args) => demo::run(args).await,
        Verb::Graph(args) => graph::run(&args),
        Verb::Init(args) => init::run(&args),
        Verb::Run(args) => run::run(args).await,
        Verb::Schema(args) => schema::run(args),
        Verb::Verify(args) => verify::run(args),
    };
    match ended {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
