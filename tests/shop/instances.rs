//! Any instance answers for any saga, and one that starts before Kafka waits for it.

use crate::fixture::{Servers, patient_saga};
use crate::topics::Topics;
use anyhow::Result;
use reqwest::StatusCode;
use sagastream_proto::Envelope;
use sagastream_stack::{DataFolder, Plan, Port, Process, wait_for};
use serde_json::Value;
use std::process::Command;
use tokio::net::{TcpListener, TcpStream};

/// `sagastream run` with the order saga, and no participants.
struct Instance {
    process: Process,
    port: Port,
    /// Named as its proxy, and never served: a query that went through it would fail.
    _proxy: Port,
}

impl Instance {
    fn spawn(brokers: &str, app: &str, options: &[&str]) -> Result<Self> {
        let (folder, port, proxy) = (DataFolder::temporary()?, Port::claim()?, Port::claim()?);
        let mut command = Command::new(env!("CARGO_BIN_EXE_sagastream"));
        let path = folder.subfolder("instance")?;
        std::fs::write(path.join("saga.toml"), patient_saga(&[]))?;
        command.current_dir(path).args(["run", "saga.toml", "--app", app, "--brokers", brokers]);
        command.args(["--listen", &port.address().to_string()]).args(options);
        command.env("http_proxy", url(&proxy)).env_remove("no_proxy").env_remove("NO_PROXY");
        Ok(Self { process: Process::spawn(&folder, "instance", command)?, port, _proxy: proxy })
    }

    async fn get(&self, path: &str) -> Result<(StatusCode, String)> {
        let client = reqwest::Client::builder().no_proxy().build()?;
        let answer = client.get(format!("{}{path}", url(&self.port))).send().await?;
        Ok((answer.status(), answer.text().await?))
    }

    async fn saga(&self, id: &str) -> Result<(StatusCode, String)> {
        let escaped: String = id.bytes().map(|byte| format!("%{byte:02X}")).collect();
        self.get(&format!("/api/v1/sagas/{escaped}")).await
    }

    async fn runs(&self, tasks: u32) -> Result<()> {
        let line = format!("sagastream_tasks{{phase=\"running\"}} {tasks}\n");
        let probe =
            async || Ok(self.get("/metrics").await.ok().filter(|(_, it)| it.contains(&line)).map(drop));
        wait_for(&format!("{tasks} running tasks"), probe).await
    }

    /// Waits until one of `ids` gets a 503 that gives this cause.
    async fn fails_with(&self, ids: &[String], cause: &str) -> Result<()> {
        wait_for(cause, async || {
            for id in ids {
                let (status, body) = self.saga(id).await?;
                assert_ne!(status, StatusCode::NOT_FOUND, "{id} exists");
                if status == StatusCode::SERVICE_UNAVAILABLE && body.contains(cause) {
                    return Ok(Some(()));
                }
            }
            Ok(None)
        })
        .await
    }
}

fn url(port: &Port) -> String {
    format!("http://{}", port.address())
}

/// Passes each connection to `port` on to `target`, until the task is aborted.
async fn relay(port: &Port, target: String) -> Result<tokio::task::JoinHandle<()>> {
    let listener = TcpListener::bind(port.address()).await?;
    Ok(tokio::spawn(async move {
        let mut connections = tokio::task::JoinSet::new();
        while let Ok((mut near, _)) = listener.accept().await {
            let target = target.clone();
            connections.spawn(async move {
                tokio::io::copy_bidirectional(&mut near, &mut TcpStream::connect(target).await?).await
            });
        }
    }))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_is_answered_by_the_owner_of_its_task_and_by_no_stranger() -> Result<()> {
    let servers = Servers::share().await?;
    let (brokers, app, door) =
        (servers.kafka.brokers(), Plan::unique_prefix("queries") + "app", Port::claim()?);
    let near = Instance::spawn(&brokers, &app, &[])?;
    let far = Instance::spawn(&brokers, &app, &["--advertise", &url(&door)])?;
    let stranger = Instance::spawn(&brokers, &format!("{app}-other"), &[])?;
    let to_far = relay(&door, far.port.address().to_string()).await?;
    tokio::try_join!(near.runs(6), far.runs(6), stranger.runs(12))?;

    // Each is asked of both instances, so it is forwarded by one of them.
    let odd = ["a/../b?c=d#e", "50%2F+é &"].map(String::from);
    let ids: Vec<_> = (0..12).map(|number| format!("saga-{number}")).chain(odd).collect();
    let topics = Topics::new(&brokers, "");
    for id in &ids {
        let start = Envelope {
            message_id: id.into(),
            kind: "StartSaga".into(),
            saga_id: id.into(),
            saga: Some("order".into()),
            payload: br#"{"order": {}, "stock": {}, "payment": {}}"#.into(),
            ..Envelope::default()
        };
        topics.send(&format!("{app}.requests"), &start, &app).await?;
    }
    for instance in [&near, &far] {
        for id in &ids {
            let found = async || Ok(Some(instance.saga(id).await?).filter(|it| it.0 == StatusCode::OK));
            let saga: Value = serde_json::from_str(&wait_for(id, found).await?.1)?;
            assert_eq!([&saga["sagaId"], &saga["state"]], [id, "PENDING"]);
        }
        assert_eq!(instance.saga("unknown").await?.0, StatusCode::NOT_FOUND);
    }

    to_far.abort();
    let _ = to_far.await;
    near.fails_with(&ids, &format!("{}, which cannot be reached", url(&door))).await?;
    let _to_stranger = relay(&door, stranger.port.address().to_string()).await?;
    near.fails_with(&ids, "not of this application").await
}

#[tokio::test]
async fn an_instance_that_starts_while_kafka_is_away_waits_for_it() -> Result<()> {
    let (brokers, door) = (Servers::share().await?.kafka.brokers(), Port::claim()?);
    let app = Plan::unique_prefix("early") + "app";
    let mut instance = Instance::spawn(&door.address().to_string(), &app, &[])?;
    let log = instance.process.log_path().to_owned();
    let waits =
        async || std::fs::read_to_string(&log).is_ok_and(|it| it.contains("the start waits for Kafka"));
    instance.process.wait_until_ready(waits).await?;
    instance.fails_with(&["any".into()], "waits for Kafka").await?;
    let _to_kafka = relay(&door, brokers).await?;
    instance.runs(12).await
}
