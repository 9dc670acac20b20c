//! One Apache Kafka node in KRaft mode.

use crate::{DataFolder, PATIENCE, Port, Process, jars};
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tokio::net::TcpStream;

/// How long a broker will be worked, which decides how its JVM is tuned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifespan {
    /// Under a minute or so: the optimising compiler would cost more CPU than it saves.
    Brief,
    /// Long enough to be measured.
    Long,
}

impl Lifespan {
    fn jvm_options(self) -> &'static [&'static str] {
        match self {
            Self::Brief => &["-Xms256m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"],
            Self::Long => &["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"],
        }
    }
}

/// A broker on loopback, which creates no topic by itself. It comes from `KAFKA_HOME`, or else release
/// `KAFKA_VERSION` is fetched once through Maven. A data folder holds at most one.
#[derive(Debug)]
pub struct Kafka {
    process: Process,
    port: Port,
    _controller: Port,
}

impl Kafka {
    /// Fetches Kafka if it isn't here yet, saying so on standard error. A start does that too.
    pub async fn fetch(folder: &DataFolder) -> Result<()> {
        jars::locate(folder).await.map(drop)
    }

    /// Starts a broker for a brief run, and returns once it takes requests.
    pub async fn start(folder: &DataFolder) -> Result<Self> {
        Self::start_for(folder, Lifespan::Brief).await
    }

    pub async fn start_for(folder: &DataFolder, lifespan: Lifespan) -> Result<Self> {
        let libs = jars::locate(folder).await?;
        let home = folder.subfolder("kafka")?;
        let (port, controller) = (Port::claim()?, Port::claim()?);
        fs::write(home.join("server.properties"), properties(&port, &controller))?;

        // Kafka reads 22 characters as the base64 of a UUID, and takes a leading `-` for a flag.
        let cluster_id = format!("{}A", &uuid::Uuid::new_v4().simple().to_string()[..21]);
        let mut format = java(&libs, &home, Lifespan::Brief);
        format.args(["kafka.tools.StorageTool", "format", "-t", &cluster_id, "-c", "server.properties"]);
        let formatting = Process::spawn(folder, "kafka-format", format);
        formatting.context("Apache Kafka needs Java 17 or later")?.succeed(PATIENCE).await?;

        let mut broker = java(&libs, &home, lifespan);
        broker.args(["kafka.Kafka", "server.properties"]);
        let mut kafka =
            Self { process: Process::spawn(folder, "kafka", broker)?, port, _controller: controller };
        kafka.wait_until_ready().await?;
        Ok(kafka)
    }

    /// `HOST:PORT`, for `bootstrap.servers`.
    pub fn brokers(&self) -> String {
        self.port.address().to_string()
    }

    /// As `kill -9`. The restart that follows waits out the dead broker's session, about 9 s.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// A controlled shutdown.
    pub async fn stop(&mut self) -> Result<()> {
        self.process.stop().await.map(drop)
    }

    /// Starts it again on the same port and data, first killing it if it still runs.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.respawn()?;
        self.wait_until_ready().await
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// A broker opens its listener only once the controller has unfenced it.
    async fn wait_until_ready(&mut self) -> Result<()> {
        let address = self.port.address();
        self.process.wait_until_ready(async move || TcpStream::connect(address).await.is_ok()).await
    }
}

fn properties(port: &Port, controller: &Port) -> String {
    let (broker, controller) = (port.address(), controller.address());
    format!(
        "{}listeners=PLAINTEXT://{broker},CONTROLLER://{controller}\ncontroller.quorum.voters=1@{controller}\n",
        include_str!("server.properties")
    )
}

fn java(libs: &Path, home: &Path, lifespan: Lifespan) -> Command {
    let program =
        jars::setting("JAVA_HOME").map_or(PathBuf::from("java"), |home| Path::new(&home).join("bin/java"));
    let mut java = Command::new(program);
    java.current_dir(home).args(lifespan.jvm_options()).arg("-cp").arg(libs.join("*"));
    // Performance counters and unpacked native libraries would stay in /tmp after a kill.
    java.args(["-XX:-UsePerfData", "-Djava.io.tmpdir=.", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]);
    java
}
