//! `sagastream run`: one instance of the processor, with its HTTP API.

use crate::saga_file;
use anyhow::Context;
use sagastream_processor::{Processor, Sagas, Settings};
use sagastream_topology::{Definition, Machine};
use sagastream_transport::{KafkaSettings, stop_on_signal, telemetry};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::net::TcpListener;

/// Run sagas. To scale, start more instances with the same --app
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream run order.toml --app order-saga --brokers localhost:9092")]
pub(crate) struct Args {
    /// The sagas' definitions
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The application's name, which its consumer group and its own topics are named after
    #[arg(long, value_name = "NAME")]
    app: String,
    /// Kafka's brokers, with commas between
    #[arg(long, value_name = "HOST:PORT", default_value = "localhost:9092")]
    brokers: String,
    /// This instance's own folder for local state, which is rebuilt from Kafka if it is lost
    #[arg(long, value_name = "DIR", default_value = "sagastream-state")]
    state_dir: PathBuf,
    /// Where to serve HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7400")]
    listen: SocketAddr,
    /// Where the other instances reach this one's HTTP [default: http:// and the --listen address]
    #[arg(long, value_name = "URL")]
    advertise: Option<String>,
    /// Create no topic. If any are missing, list them with what they need, and exit
    #[arg(long)]
    no_create_topics: bool,
    /// Run on topics that can lose records when one broker fails. Without this, that is an error
    #[arg(long)]
    accept_unsafe_replication: bool,
    /// Go on although input has expired from Kafka unread. Without this, that is an error
    #[arg(long)]
    accept_lost_input: bool,
    /// Do not follow the other instances' tasks. A takeover then lasts as long as its restore
    #[arg(long)]
    no_standby: bool,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let Args { files, app, listen, .. } = args;
    telemetry::init_logs();
    let definitions = files.iter().map(|file| read_safe(file)).collect::<Result<_, _>>()?;
    let sagas = Sagas::new(&app, Machine::new(&app, definitions)?);
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let listener = listener.into_std()?;
    let serve = |router| anyhow::Ok(axum::serve(TcpListener::from_std(listener.try_clone()?)?, router));

    let settings = Settings {
        app,
        kafka: KafkaSettings::new(args.brokers),
        state_dir: args.state_dir,
        accept_lost_input: args.accept_lost_input,
        accept_unsafe_replication: args.accept_unsafe_replication,
        create_topics: !args.no_create_topics,
        standby: !args.no_standby,
        advertise: sagastream_console::advertised_url(args.advertise.as_deref(), listener.local_addr()?)?,
    };
    tracing::info!("serving http://{}", listener.local_addr()?);
    let stop = stop_on_signal()?;
    let processor = tokio::select! {
        started = Processor::start(settings, sagas) => Arc::new(started?),
        served = serve(sagastream_console::starting())? => return Ok(served?),
        // A return would wait for the thread that waits for Kafka. Nothing has been taken on yet.
        () = stop.cancelled() => std::process::exit(0),
    };
    tokio::select! {
        served = serve(sagastream_console::router(Arc::clone(&processor)))? => served?,
        () = processor.stopping() => {}
        () = stop.cancelled() => {}
    }
    Ok(processor.stop()?)
}

fn read_safe(file: &Path) -> anyhow::Result<Definition> {
    let definition = saga_file::read(file)?;
    match sagastream_topology::check(&definition) {
        Ok(report) if report.is_exhaustive() => Ok(definition),
        Ok(report) => {
            tracing::warn!("{}: {report}", file.display());
            Ok(definition)
        }
        Err(story) => anyhow::bail!("{} is unsafe, so it is not run.\n\n{story}", file.display()),
    }
}
