//! Processors for one test, with the test as their participants; and the whole shop, impatient.

use crate::fixture::{Servers, patient_saga};
use crate::topics::Topics;
use anyhow::{Context, Result, ensure};
use reqwest::{Method, RequestBuilder, StatusCode};
use sagastream_proto::Envelope;
use sagastream_stack::{DataFolder, PATIENCE, Plan, Port, Process, wait_for, with_prefix};
use serde_json::{Value, json};
use std::process::Command;

/// The order saga, in which an unanswered charge is asked about three times and parks after 1.6 s. Nothing
/// else times out.
pub(crate) fn impatient_saga() -> String {
    patient_saga(&[(r#"timeout = "10m" # charge"#, "timeout = \"200ms\"\nattempts = 3")])
}

/// One instance's HTTP API. Paths begin after `/api/v1`.
#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) url: String,
    client: reqwest::Client,
}

impl Api {
    pub(crate) fn new(url: String) -> Result<Self> {
        Ok(Self { url, client: reqwest::Client::builder().no_proxy().timeout(PATIENCE).build()? })
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/api/v1{path}", self.url))
    }

    /// Panics if the answer is not as the OpenAPI document says.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<(StatusCode, Value)> {
        let request = request.build()?;
        let (method, path) = (request.method().clone(), request.url().path().to_owned());
        let answer = self.client.execute(request).await?;
        let (status, text) = (answer.status(), answer.text().await?);
        let body = serde_json::from_str(&text).with_context(|| format!("a {status} is not JSON: {text}"))?;
        crate::openapi::check(&method, &path, status, &body).expect("the OpenAPI document is true");
        Ok((status, body))
    }

    /// Fails unless the answer is a 200.
    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        let (status, body) = self.send(self.request(Method::GET, path)).await?;
        ensure!(status == StatusCode::OK, "GET {path} gave {status}: {body}");
        Ok(body)
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Result<(StatusCode, Value)> {
        self.send(self.request(Method::POST, path).json(&body)).await
    }

    /// Waits for a 200 of which `holds` is true.
    pub(crate) async fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let mut last = String::new();
        let probe = async || {
            let answer = self.get(path).await;
            last = answer.as_ref().map_or_else(|error| format!("{error:#}"), Value::to_string);
            Ok(answer.ok().filter(&holds))
        };
        wait_for(path, probe).await.with_context(|| format!("its last answer was {last}"))
    }

    /// The body of a route outside the API, such as `/metrics`.
    pub(crate) async fn text(&self, path: &str) -> Result<String> {
        Ok(self.client.get(format!("{}{path}", self.url)).send().await?.error_for_status()?.text().await?)
    }
}

pub(crate) struct Instance {
    pub(crate) process: Process,
    pub(crate) api: Api,
    _port: Port,
}

/// `sagastream run`, with a fresh application. Participants and the outcome topic have `prefix` before their
/// names, which `topics` and the methods here add by themselves.
pub(crate) struct App {
    pub(crate) instances: Vec<Instance>,
    /// Of the first instance.
    pub(crate) api: Api,
    /// `prefix` and `app`.
    pub(crate) name: String,
    pub(crate) prefix: String,
    pub(crate) topics: Topics,
    pub(crate) servers: Servers,
}

impl App {
    /// Returns once the instances have shared out the tasks, and run them all.
    pub(crate) async fn start(saga: &str, instances: usize, flags: &[&str]) -> Result<Self> {
        let (servers, prefix) = (Servers::share().await?, Plan::unique_prefix("op"));
        let (brokers, name) = (servers.kafka.brokers(), format!("{prefix}app"));
        let spawn = |_| {
            let (folder, port) = (DataFolder::temporary()?, Port::claim()?);
            let home = folder.subfolder("instance")?;
            std::fs::write(home.join("saga.toml"), with_prefix(saga, &prefix)?)?;
            let mut command = Command::new(env!("CARGO_BIN_EXE_sagastream"));
            command.current_dir(home).args(["run", "saga.toml", "--app", &name, "--brokers", &brokers]);
            command.args(["--listen", &port.address().to_string()]).args(flags);
            let api = Api::new(format!("http://{}", port.address()))?;
            Ok(Instance { process: Process::spawn(&folder, "instance", command)?, api, _port: port })
        };
        let mut instances = (0..instances).map(spawn).collect::<Result<Vec<_>>>()?;
        let line = format!("sagastream_tasks{{phase=\"running\"}} {}\n", 12 / instances.len());
        for Instance { process, api, .. } in &mut instances {
            process
                .wait_until_ready(async || api.text("/metrics").await.is_ok_and(|it| it.contains(&line)))
                .await?;
        }
        let (api, topics) = (instances[0].api.clone(), Topics::new(&brokers, &prefix));
        Ok(Self { instances, api, name, prefix, topics, servers })
    }

    /// Starts an order saga, and waits until it has.
    pub(crate) async fn start_order(&self, id: &str) -> Result<Value> {
        let start =
            json!({"sagaId": id, "saga": "order", "payload": {"order": {}, "stock": {}, "payment": {}}});
        let (status, body) = self.api.post("/sagas", start).await?;
        ensure!(status.is_success(), "the start of {id} gave {status}: {body}");
        self.api.until(&saga_path(id), |_| true).await
    }

    /// Waits for a saga's command of this type, and gives the latest.
    pub(crate) async fn command(&self, participant: &str, id: &str, kind: &str) -> Result<Envelope<'static>> {
        let find = async || {
            let commands = self.topics.messages(&format!("{participant}.commands"))?;
            Ok(commands.into_iter().rfind(|command| command.saga_id == id && command.kind == kind))
        };
        wait_for(&format!("{kind} for {id}"), find).await
    }

    /// Answers a saga's `command` with a reply of the type `reply`, and waits until the processor has taken it.
    pub(crate) async fn answer(&self, participant: &str, id: &str, command: &str, reply: &str) -> Result<()> {
        let reply = Envelope {
            message_id: Plan::unique_prefix("reply").into(),
            kind: reply.into(),
            saga_id: id.into(),
            causation_id: Some(self.command(participant, id, command).await?.message_id),
            ..Envelope::default()
        };
        self.topics.send(&format!("{participant}.replies"), &reply, &self.name).await
    }

    /// Starts an order of the [`impatient_saga`], reserves its stock, and waits until it has parked on payment.
    pub(crate) async fn park_order(&self, id: &str) -> Result<Value> {
        self.start_order(id).await?;
        self.answer("inventory", id, "ReserveStock", "StockReserved").await?;
        self.api.until(&saga_path(id), |saga| saga["status"] == "parked").await
    }
}

pub(crate) fn saga_path(id: &str) -> String {
    id.bytes().fold("/sagas/".into(), |path, byte| format!("{path}%{byte:02X}"))
}
