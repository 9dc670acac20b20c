//! One Apache Kafka node in KRaft mode.

use crate::quorum::{Node, Quorum};
use crate::{DataFolder, PATIENCE, Process, Proxy, jars};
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
/// `KAFKA_VERSION` is fetched once through Maven. A data folder holds at most one cluster.
#[derive(Debug)]
pub struct Kafka {
    process: Process,
    node: Node,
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
        let node = Node::claim(1)?;
        let quorum = Quorum::of([&node]);
        Self::launch(folder, lifespan, node, &quorum).await
    }

    /// Starts a broker with a second way in. A client that is given the proxy's address talks only
    /// through the proxy. One that is given [`Kafka::brokers`], and the broker itself, never do.
    pub async fn start_with_proxy(folder: &DataFolder, lifespan: Lifespan) -> Result<(Self, Proxy)> {
        let mut node = Node::claim(1)?;
        let proxy = node.add_proxy().await?;
        let quorum = Quorum::of([&node]);
        Ok((Self::launch(folder, lifespan, node, &quorum).await?, proxy))
    }

    /// Starts a cluster of three, each a broker and a controller, and each with a proxy as in
    /// [`Kafka::start_with_proxy`]. Kafka's own topics have three replicas, and need two in sync.
    pub async fn start_three(folder: &DataFolder, lifespan: Lifespan) -> Result<[(Self, Proxy); 3]> {
        let nodes = [Node::claim(1)?, Node::claim(2)?, Node::claim(3)?];
        let quorum = Quorum::of(&nodes);
        let [first, second, third] = nodes.map(async |mut node| {
            let proxy = node.add_proxy().await?;
            anyhow::Ok((Self::launch(folder, lifespan, node, &quorum).await?, proxy))
        });
        Ok(tokio::try_join!(first, second, third)?.into())
    }

    async fn launch(folder: &DataFolder, lifespan: Lifespan, node: Node, quorum: &Quorum) -> Result<Self> {
        let libs = jars::locate(folder).await?;
        let name = if quorum.is_alone() { "kafka".into() } else { format!("kafka-{}", node.id) };
        let home = folder.subfolder(&name)?;
        fs::write(home.join("server.properties"), node.properties(quorum))?;

        let mut format = java(&libs, &home, Lifespan::Brief);
        format.args(["kafka.tools.StorageTool", "format", "-t", &quorum.id, "-c", "server.properties"]);
        let formatting = Process::spawn(folder, &format!("{name}-format"), format);
        formatting.context("Apache Kafka needs Java 17 or later")?.succeed(PATIENCE).await?;

        let mut broker = java(&libs, &home, lifespan);
        broker.args(["kafka.Kafka", "server.properties"]);
        let mut kafka = Self { process: Process::spawn(folder, &name, broker)?, node };
        kafka.wait_until_ready().await?;
        Ok(kafka)
    }

    /// `HOST:PORT`, for `bootstrap.servers`.
    pub fn brokers(&self) -> String {
        self.node.address().to_string()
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
        let address = self.node.address();
        self.process.wait_until_ready(async move || TcpStream::connect(address).await.is_ok()).await
    }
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
