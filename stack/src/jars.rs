//! Where Apache Kafka comes from: `KAFKA_HOME`, or one fetch through Maven into the user's cache.

use crate::{DataFolder, Process};
use anyhow::{Context, Result, ensure};
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const DEFAULT_VERSION: &str = "4.4.0";

/// Enough for about 100 MB on a slow line.
const FETCH_PATIENCE: Duration = Duration::from_secs(30 * 60);

/// The folder with the broker's jars.
pub(crate) async fn locate(folder: &DataFolder) -> Result<PathBuf> {
    if let Some(home) = setting("KAFKA_HOME") {
        let libs = std::path::absolute(Path::new(&home).join("libs"))?;
        ensure!(
            libs.is_dir(),
            "KAFKA_HOME is {home}, which has no libs folder: point it at Apache Kafka, or unset it"
        );
        return Ok(libs);
    }
    let version = setting("KAFKA_VERSION").unwrap_or_else(|| DEFAULT_VERSION.into());
    let plain = version.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter));
    ensure!(plain, "KAFKA_VERSION is {version:?}: give a release, such as {DEFAULT_VERSION}");

    let cache = cache()?;
    let libs = cache.join(format!("kafka-{version}"));
    if !libs.is_dir() {
        fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
        let lock = File::create(cache.join("kafka.lock"))?;
        let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        if !libs.is_dir() {
            eprintln!("Fetching Apache Kafka {version} through Maven into {}, once.", libs.display());
            let fetched = fetch(folder, &version, &cache.join("kafka.partial"), &libs).await;
            fetched.context(
                "cannot fetch Apache Kafka through Maven (`mvn`); KAFKA_HOME can name a copy instead",
            )?;
        }
    }
    Ok(libs)
}

/// `libs` appears only once it is complete.
async fn fetch(folder: &DataFolder, version: &str, partial: &Path, libs: &Path) -> Result<()> {
    if partial.exists() {
        fs::remove_dir_all(partial)?;
    }
    fs::create_dir(partial)?;
    fs::write(partial.join("pom.xml"), include_str!("pom.xml"))?;
    let mut maven = Command::new("mvn");
    maven.current_dir(partial).args(["-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=."]);
    maven.arg(format!("-Dkafka.version={version}"));
    Process::spawn(folder, "maven", maven)?.succeed(FETCH_PATIENCE).await?;
    Ok(fs::rename(partial, libs)?)
}

fn cache() -> Result<PathBuf> {
    let base = setting("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let base = base.context("there is no cache folder for Kafka: set HOME, XDG_CACHE_HOME or KAFKA_HOME")?;
    Ok(std::path::absolute(base.join("sagastream"))?)
}

/// An environment variable, unless it is unset or empty.
pub(crate) fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
