//! `sagastream bridge`: a participant in front of an HTTP API.

use anyhow::Context;
use sagastream_bridge::Bridge;
use sagastream_transport::{KafkaSettings, stop_on_signal, telemetry};
use std::net::SocketAddr;
use std::path::PathBuf;
use tokio::net::TcpListener;

/// Carry out a saga's steps by calling an existing HTTP API
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream bridge bridge.toml --database postgres://localhost/tickets")]
pub(crate) struct Args {
    /// The bridge's file, which names the saga's and gives each step's requests
    file: PathBuf,
    /// The bridge's own Postgres database
    #[arg(long, value_name = "URL", env = "BRIDGE_DATABASE", hide_env_values = true)]
    #[arg(required_unless_present = "check")]
    database: Option<String>,
    /// Kafka's brokers, with commas between
    #[arg(long, value_name = "HOST:PORT", default_value = "localhost:9092")]
    brokers: String,
    /// Where to serve /ready and /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7410")]
    listen: SocketAddr,
    /// Only check the files and the environment, and say what follows an unknown outcome
    #[arg(long)]
    check: bool,
}

pub(crate) async fn run(Args { file, database, brokers, listen, check }: Args) -> anyhow::Result<()> {
    let bridge = Bridge::read(&file, &|name| std::env::var(name).ok())?;
    let Some(database) = database.filter(|_| !check) else {
        return crate::output::print(&bridge.to_string());
    };
    let _telemetry = telemetry::init("sagastream-bridge");
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    bridge.run(KafkaSettings::new(brokers), &database, listener, stop_on_signal()?).await
}
