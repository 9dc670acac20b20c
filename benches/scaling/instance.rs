//! One `sagastream run` process.

use crate::APP;
use anyhow::{Context, Result};
use reqwest::{Client, Response};
use sagastream_stack::{DataFolder, PATIENCE, Port, Process};
use std::process::Command;

const SAGA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/topology/sagas/order.toml");

pub(crate) struct Instance {
    pub process: Process,
    port: Port,
    http: Client,
}

impl Instance {
    /// Doesn't wait for it to be ready. Instances with one name have one state folder.
    pub(crate) fn spawn(folder: &DataFolder, http: &Client, name: &str, brokers: &str) -> Result<Self> {
        let port = Port::claim()?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_sagastream"));
        command.args(["run", SAGA, "--app", APP, "--brokers", brokers]);
        command.args(["--listen", &port.address().to_string()]);
        command.arg("--state-dir").arg(folder.subfolder(name)?);
        Ok(Self { process: Process::spawn(folder, name, command)?, port, http: http.clone() })
    }

    pub(crate) async fn is_ready(&self) -> bool {
        self.get("/ready").await.is_ok()
    }

    /// `None` unless the instance is ready.
    pub(crate) async fn running_tasks(&self) -> Result<Option<u32>> {
        if !self.is_ready().await {
            return Ok(None);
        }
        let metrics = self.get("/metrics").await?.text().await?;
        let count = metrics.lines().find_map(|it| it.strip_prefix(r#"sagastream_tasks{phase="running"} "#));
        Ok(Some(count.context("/metrics has no count of running tasks")?.parse()?))
    }

    pub(crate) async fn api(&self, path: &str) -> Result<serde_json::Value> {
        Ok(self.get(&format!("/api/v1/{path}")).await?.json().await?)
    }

    /// By SIGTERM. Fails unless the instance ends well.
    pub(crate) async fn stop(mut self) -> Result<()> {
        self.process.signal(nix::sys::signal::SIGTERM);
        self.process.succeed(PATIENCE).await
    }

    async fn get(&self, path: &str) -> reqwest::Result<Response> {
        self.http.get(format!("http://{}{path}", self.port.address())).send().await?.error_for_status()
    }
}
