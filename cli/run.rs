//! `sagastream run`: one instance of the processor, with its HTTP API.

use crate::application::Application;
use crate::saga_file;
use anyhow::{Context, anyhow};
use sagastream_console::{Admission, Watch, Webhook};
use sagastream_processor::{Processor, Sagas, Settings};
use sagastream_topology::Machine;
use sagastream_transport::{KafkaSettings, listen_on, stop_on_signal, telemetry};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::net::TcpListener;

/// Run sagas. To scale, start more instances with the same --app
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream run order.toml --app order-saga --brokers localhost:9092")]
pub(crate) struct Args {
    /// The sagas' definitions
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    application: Application,
    /// Where to serve HTTP
    #[arg(long, value_name = "ADDR", default_value = crate::client::DEFAULT_ADDRESS)]
    listen: SocketAddr,
    /// Where the other instances reach this one's HTTP [default: http:// and the --listen address]
    #[arg(long, value_name = "URL")]
    advertise: Option<String>,
    /// Where people reach the console, for the links in alerts and behind a proxy [default: the --advertise URL]
    #[arg(long, value_name = "URL")]
    console_url: Option<String>,
    /// Also answer requests for this host name. Addresses, localhost and the two URLs' hosts need no naming
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Post alerts here, with a body that Slack takes. It is a secret, so prefer the environment variable
    #[arg(long, value_name = "URL", env = "SAGASTREAM_ALERT_WEBHOOK", hide_env_values = true)]
    alert_webhook: Option<String>,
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
    let Args { files, application: Application { app, brokers, state_dir }, listen, .. } = args;
    let _telemetry = telemetry::init("sagastream");
    let definitions = files.iter().map(|file| saga_file::read_safe(file)).collect::<Result<_, _>>()?;
    let sagas = Sagas::new(&app, Machine::new(&app, definitions)?);
    let listener = listen_on(listen).with_context(|| format!("cannot listen on {listen}"))?;
    let listener = listener.into_std()?;
    let serve = |router| anyhow::Ok(axum::serve(TcpListener::from_std(listener.try_clone()?)?, router));

    let advertise = sagastream_console::advertised_url(args.advertise.as_deref(), listener.local_addr()?)?;
    let console_url = args.console_url.as_deref().unwrap_or(&advertise);
    let admission = admission(&advertise, console_url, &args.allow_host)?;
    let webhook = args.alert_webhook.filter(|url| !url.trim().is_empty());
    let webhook =
        webhook.map(|url| Webhook::new(&url, console_url)).transpose().map_err(anyhow::Error::msg)?;
    let settings = Settings {
        app,
        kafka: KafkaSettings::new(brokers),
        state_dir,
        accept_lost_input: args.accept_lost_input,
        accept_unsafe_replication: args.accept_unsafe_replication,
        create_topics: !args.no_create_topics,
        standby: !args.no_standby,
        advertise,
    };
    tracing::info!("serving http://{}", listener.local_addr()?);
    let stop = stop_on_signal()?;
    let processor = tokio::select! {
        started = Processor::start(settings, sagas) => Arc::new(started?),
        served = serve(sagastream_console::starting())? => return Ok(served?),
        // A return would wait for the thread that waits for Kafka. Nothing has been taken on yet.
        () = stop.cancelled() => std::process::exit(0),
    };
    let watch = Watch::start(Arc::clone(&processor), webhook);
    tokio::select! {
        served = serve(sagastream_console::router(Arc::clone(&processor), watch, admission))? => served?,
        () = processor.stopping() => {}
        () = stop.cancelled() => {}
    }
    Ok(processor.stop()?)
}

fn admission(advertise: &str, console_url: &str, hosts: &[String]) -> anyhow::Result<Admission> {
    let mut admission = Admission::default();
    for (option, url) in [("--advertise", advertise), ("--console-url", console_url)] {
        admission.admit_url(url).map_err(|cause| anyhow!("{option} is unusable: {cause}"))?;
    }
    for host in hosts {
        admission.admit_host(host).map_err(|cause| anyhow!("--allow-host cannot be {host:?}: {cause}"))?;
    }
    Ok(admission)
}
