//! One of the shop's commands, run inside the test.

use anyhow::Result;
use clap::Parser;
use reqwest::{Client, Method, RequestBuilder};
use sagastream_kit::CancellationToken;
use sagastream_shop::Command;
use sagastream_stack::{Port, wait_for};
use serde_json::Value;
use tokio::task::JoinHandle;

pub(crate) struct Running {
    pub(crate) url: String,
    client: Client,
    stop: CancellationToken,
    task: JoinHandle<Result<()>>,
    _port: Port,
}

impl Running {
    /// Returns once it is ready.
    pub(crate) async fn start(args: &[&str]) -> Result<Self> {
        let port = Port::claim()?;
        let listen = port.address().to_string();
        let command = Command::try_parse_from([&["shop"], args, &["--listen", &listen]].concat())?;
        let stop = CancellationToken::new();
        let task = tokio::spawn(command.serve(stop.clone()));
        let client = Client::builder().no_proxy().build()?;
        let mut running = Self { url: format!("http://{listen}"), client, stop, task, _port: port };
        let ready = async || {
            if running.task.is_finished() {
                (&mut running.task).await??;
            }
            let answer = running.request(Method::GET, "/ready").send().await;
            Ok(answer.is_ok_and(|answer| answer.status() == 200).then_some(()))
        };
        wait_for(args[0], ready).await?;
        Ok(running)
    }

    pub(crate) async fn stop(self) -> Result<()> {
        self.stop.cancel();
        self.task.await?
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.request(Method::GET, path).send().await?.error_for_status()?.json().await?)
    }

    pub(crate) async fn put(&self, path: &str, body: Value) -> Result<u16> {
        Ok(self.request(Method::PUT, path).json(&body).send().await?.status().as_u16())
    }
}
