//! The Python example, as it is or with its source changed.

use crate::run::Run;
use crate::servers::Servers;
use anyhow::{Result, ensure};
use sagastream_stack::{DataFolder, DatabaseServer, Process};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/python");
pub(crate) const BOOK: [&str; 4] = ["--step", "book", "--payload", r#"{"seat": "{{text}}"}"#];
pub(crate) const REFUSED: [&str; 2] = ["--refused", r#"{"seat": ""}"#];

pub(crate) fn python() -> Result<&'static Path> {
    let python = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/target/python/bin/python"));
    ensure!(python.exists(), "{} is missing: `./dev test` makes it", python.display());
    Ok(python)
}

pub(crate) struct Seats {
    pub(crate) servers: &'static Servers,
    pub(crate) saga: PathBuf,
    name: String,
    database: String,
    folder: DataFolder,
    instances: Vec<Process>,
}

impl Seats {
    /// Copies the example, with `name` for its participant and each `(text, replacement)` made in its program.
    /// Creates its database and topics, and starts nothing.
    pub(crate) async fn prepare(name: &str, changes: &[(&str, &str)]) -> Result<Self> {
        let (servers, folder) = (Servers::share().await?, DataFolder::temporary()?);
        for (file, changes) in [("participant.py", changes), ("saga.toml", &[]), ("schema.sql", &[])] {
            let mut source = fs::read_to_string(Path::new(EXAMPLE).join(file))?;
            for (text, replacement) in changes {
                ensure!(source.matches(text).count() == 1, "{file} must have {text} once");
                source = source.replace(text, replacement);
            }
            fs::write(folder.path().join(file), source.replace("\"seats", &format!("\"{name}")))?;
        }
        servers.create_topics(name, &["commands", "replies", "dlt"]).await?;
        let (database, saga) =
            (servers.postgres.create_database(name).await?, folder.path().join("saga.toml"));
        Ok(Self { servers, saga, name: name.into(), database, folder, instances: Vec::new() })
    }

    pub(crate) async fn start(mut self, instances: usize) -> Result<Self> {
        for instance in 0..instances {
            let mut command = Command::new(python()?);
            command.arg(self.folder.path().join("participant.py"));
            command.env("BROKERS", self.servers.kafka.brokers()).env("DATABASE", &self.database);
            self.instances.push(Process::spawn(&self.folder, &format!("{}-{instance}", self.name), command)?);
        }
        self.servers.await_members(&self.name, &mut self.instances).await?;
        Ok(self)
    }

    pub(crate) async fn conform(&self, arguments: &[&[&str]]) -> Result<Run> {
        Run::agreed(&self.saga, &self.servers.kafka.brokers(), &arguments.concat()).await
    }

    /// The seats that are taken, by the participant's own books.
    pub(crate) async fn booked(&self) -> Result<Vec<String>> {
        let client = self.database.parse::<DatabaseServer>()?.connect().await?;
        Ok(client.query("SELECT seat FROM bookings", &[]).await?.iter().map(|row| row.get(0)).collect())
    }
}
