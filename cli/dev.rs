//! `sagastream dev`: Kafka, the processor and the console, for a saga of one's own.

use crate::client::{Client, DEFAULT_ADDRESS};
use crate::demo::screen::{Task, heading, say};
use crate::saga_file;
use crate::view::shell_word;
use anyhow::{Context, Result};
use sagastream_stack::{DataFolder, Kafka, Process};
use sagastream_topology::{Definition, Machine};
use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

/// Run your saga on a local Kafka, with the console, until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  sagastream init booking.toml && sagastream dev booking.toml

Kafka needs Java 17, and comes from KAFKA_HOME or is fetched once through Maven. No data is kept.")]
pub(crate) struct Args {
    /// The sagas' definitions
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The application's name [default: the first saga's name and -saga]
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// Where to serve the console and the API
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: SocketAddr,
}

/// Dropping it ends the processes, in this order, and removes their data.
struct Stack {
    processor: Process,
    kafka: Kafka,
}

pub(crate) async fn run(Args { files, app, listen }: Args) -> Result<()> {
    // Whatever can be wrong with the arguments is found before Kafka's slow start.
    let definitions = files.iter().map(|file| saga_file::read_safe(file)).collect::<Result<Vec<_>>>()?;
    let app = app.unwrap_or_else(|| format!("{}-saga", definitions[0].name()));
    Machine::new(&app, definitions.clone())?;
    let free = TcpListener::bind(listen).and_then(|listener| listener.local_addr());
    let listen = free.with_context(|| format!("cannot listen on {listen}: choose another with --listen"))?;

    let stop = sagastream_transport::stop_on_signal()?;
    let serve = async {
        let mut stack = start(&files, &app, listen).await?;
        say(invitation(&stack, &definitions, &app, listen));
        stack.supervise().await
    };
    tokio::select! { crash = serve => crash?, () = stop.cancelled() => {} }
    say("\nEverything is stopped.");
    Ok(())
}

async fn start(files: &[PathBuf], app: &str, listen: SocketAddr) -> Result<Stack> {
    say(heading("Starting"));
    let folder = DataFolder::temporary()?;
    let kafka = crate::demo::own_kafka(&folder).await?;

    let task = Task::start("The processor and the console");
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["run", "--app", app, "--brokers", &kafka.brokers(), "--listen", &listen.to_string()]);
    command.arg("--state-dir").arg(folder.subfolder("state")?).arg("--").args(files);
    let mut processor = Process::spawn(&folder, "processor", command)?;
    let client = Client::new(&listen.to_string())?;
    processor.wait_until_ready(async || client.bytes("/ready").await.is_ok()).await?;
    task.finish();
    Ok(Stack { processor, kafka })
}

impl Stack {
    /// Returns only if a process ends.
    async fn supervise(&mut self) -> Result<()> {
        loop {
            self.kafka.process().check()?;
            self.processor.check()?;
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

fn invitation(stack: &Stack, definitions: &[Definition], app: &str, listen: SocketAddr) -> String {
    let url = if listen.to_string() == DEFAULT_ADDRESS { String::new() } else { format!(" --url {listen}") };
    let mut lines = vec![
        heading("Running, until Ctrl-C"),
        format!("  console  http://{listen}/"),
        format!("  kafka    {}", stack.kafka.brokers()),
        format!("  log      {}", stack.processor.log_path().display()),
        heading(&format!("Start a saga here, or through the topic {app}.requests, and see how it stands")),
    ];
    for definition in definitions {
        let parts: serde_json::Map<_, _> =
            definition.required_parts().map(|part| (part.into(), serde_json::json!({}))).collect();
        let payload = shell_word(&serde_json::Value::from(parts).to_string());
        let name = definition.name();
        lines.push(format!("  sagastream start {name} --id {name}-1 --payload {payload}{url}"));
        lines.push(format!("  sagastream describe {name}-1{url}"));
    }
    let participants: BTreeSet<_> =
        definitions.iter().flat_map(Definition::contracts).map(|step| step.participant()).collect();
    if !participants.is_empty() {
        lines.push(heading(
            "Run your participants on that Kafka. Until they answer, a saga waits, then parks",
        ));
        lines.extend(
            participants.iter().map(|it| format!("  {it} reads {it}.commands, and writes {it}.replies")),
        );
    }
    lines.join("\n")
}
