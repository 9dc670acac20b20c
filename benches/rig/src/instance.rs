//! One `sagastream run` process.

use anyhow::{Context, Result};
use reqwest::{Client, Response};
use sagastream_stack::{DataFolder, PATIENCE, Port, Process, wait_for};
use std::process::Command;

/// What instances run. Every other setting is the default.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The path of the `sagastream` binary.
    pub program: &'a str,
    pub app: &'a str,
    /// The paths of the definitions.
    pub sagas: &'a [&'a str],
    /// More arguments of `run`.
    pub flags: &'a [&'a str],
}

impl<'a> Launch<'a> {
    pub const fn order_saga(program: &'a str, app: &'a str) -> Self {
        Self {
            program,
            app,
            sagas: &[concat!(env!("CARGO_MANIFEST_DIR"), "/../../topology/sagas/order.toml")],
            flags: &[],
        }
    }
}

pub struct Instance {
    pub process: Process,
    port: Port,
    http: Client,
}

impl Instance {
    /// Doesn't wait for it to be ready. Instances with one name have one state folder.
    pub fn spawn(folder: &DataFolder, launch: Launch<'_>, name: &str, brokers: &str) -> Result<Self> {
        let port = Port::claim()?;
        let mut command = Command::new(launch.program);
        command.arg("run").args(launch.sagas).args(launch.flags).args([
            "--app",
            launch.app,
            "--brokers",
            brokers,
        ]);
        command.args(["--listen", &port.address().to_string()]);
        command.arg("--state-dir").arg(folder.subfolder(name)?);
        let http = Client::builder().no_proxy().timeout(PATIENCE).build()?;
        Ok(Self { process: Process::spawn(folder, name, command)?, port, http })
    }

    pub async fn wait_until_ready(&mut self) -> Result<()> {
        wait_for("the processor to be ready", async || {
            self.process.check()?;
            Ok(self.is_ready().await.then_some(()))
        })
        .await
    }

    /// The base URL of its HTTP routes.
    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    pub async fn is_ready(&self) -> bool {
        self.get("/ready").await.is_ok()
    }

    /// `None` unless the instance is ready.
    pub async fn running_tasks(&self) -> Result<Option<u32>> {
        if !self.is_ready().await {
            return Ok(None);
        }
        let metrics = self.get("/metrics").await?.text().await?;
        let count = metrics.lines().find_map(|it| it.strip_prefix(r#"sagastream_tasks{phase="running"} "#));
        Ok(Some(count.context("/metrics has no count of running tasks")?.parse()?))
    }

    pub async fn api(&self, path: &str) -> Result<serde_json::Value> {
        Ok(self.get(&format!("/api/v1/{path}")).await?.json().await?)
    }

    /// By SIGTERM. Fails unless the instance ends well.
    pub async fn stop(mut self) -> Result<()> {
        self.process.signal(nix::sys::signal::SIGTERM);
        self.process.succeed(PATIENCE).await
    }

    async fn get(&self, path: &str) -> reqwest::Result<Response> {
        self.http.get(self.url() + path).send().await?.error_for_status()
    }
}
