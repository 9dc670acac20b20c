//! The `sagastream` command.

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
    Run(run::Args),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let ended = match Verb::parse() {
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
