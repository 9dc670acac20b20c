//! The `sagastream` command.

mod demo;
mod run;
mod saga_file;

use clap::Parser;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A saga orchestrator for teams that run Kafka and Postgres.
#[derive(Parser)]
#[command(version)]
enum Verb {
    Demo(demo::Args),
    Run(run::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let ended = match Verb::parse() {
        Verb::Demo(args) => demo::run(args).await,
        Verb::Run(args) => run::run(args).await,
    };
    match ended {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
