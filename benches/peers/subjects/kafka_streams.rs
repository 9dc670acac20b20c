//! The order saga written by hand on Kafka Streams, whose sources are in `../kafka-streams`.

use crate::driver::{self, APP};
use crate::install::{self, SOURCES};
use crate::phases::{Figures, Phase};
use anyhow::Result;
use sagastream_stack::{DataFolder, Kafka, Lifespan, Process};
use std::path::{Path, PathBuf};
use std::process::Command;

const PEER: &str = "kafka-streams";

const JVM: &[&str] = &["-Xms512m", "-Xmx512m", "-XX:+UseParallelGC"];

/// What both tunings have.
const TUNED: &[&str] = &[
    "max.task.idle.ms=-1",
    "consumer.max.poll.records=5000",
    "producer.batch.size=262144",
    "producer.retry.backoff.ms=1",
    "enable.metrics.push=false",
];
pub(super) const THROUGHPUT: &[&str] =
    &["num.stream.threads=2", "commit.interval.ms=100", "producer.compression.type=lz4"];
pub(super) const LATENCY: &[&str] =
    &["num.stream.threads=4", "commit.interval.ms=1", "poll.ms=1", "producer.linger.ms=0"];

pub(super) fn install() -> Result<()> {
    let copy = ["-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"];
    install::fetch(PEER, "pom.xml", Command::new("mvn").args(copy))?;
    let mut javac = jdk("javac");
    javac.current_dir(install::home()?.join(PEER)).args(["-cp", "jars/*", "-d", "classes", "-sourcepath"]);
    let sources = Path::new(SOURCES).join(PEER);
    install::run(javac.arg(&sources).arg(sources.join("Main.java")))
}

pub(super) async fn run(tuning: &[&str], phases: &[Phase]) -> Result<Vec<Figures>> {
    let folder = DataFolder::temporary()?;
    let mut kafka = Kafka::start_for(&folder, Lifespan::Long).await?;
    let (built, home) = (install::home()?.join(PEER), folder.subfolder(PEER)?);
    let mut java = jdk("java");
    java.current_dir(&home).args(JVM);
    java.arg("-cp").arg(std::env::join_paths([built.join("jars/*"), built.join("classes")])?);
    // Performance counters and unpacked native libraries would stay in /tmp after a kill.
    java.args(["-XX:-UsePerfData", "-Djava.io.tmpdir=.", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]);
    java.args(["Main", &kafka.brokers(), APP]).arg(home.join("state")).args(TUNED).args(tuning);
    let mut streams = Process::spawn(&folder, PEER, java)?;
    streams.wait_until_ready(async || home.join("state/ready").exists()).await?;
    driver::measure(&mut kafka, &streams, phases).await
}

/// One of the JDK's programs.
fn jdk(program: &str) -> Command {
    let home = std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
    Command::new(home.map_or(PathBuf::from(program), |home| Path::new(&home).join("bin").join(program)))
}
