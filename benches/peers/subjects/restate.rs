//! One Restate node, with the services and the load whose sources are in `../restate`.

use crate::install::{self, SOURCES};
use crate::phases::{self, BACKLOG_SECONDS, Figures, ORCHESTRATOR, Outcome, Phase};
use anyhow::{Context, Result, anyhow, ensure};
use sagastream_auditor::{Pace, connect};
use sagastream_rig::Meter;
use sagastream_stack::{DataFolder, Port, Postgres, Process, Trial};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

const PEER: &str = "restate";
const BUILD: &str = "restate-build";

pub(super) fn install() -> Result<()> {
    // The package's only install script is analytics.
    let quietly = ["install", "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"];
    install::fetch(PEER, "package.json", Command::new("npm").args(quietly))?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(SOURCES).args([
        "build",
        "--release",
        "--locked",
        "--manifest-path",
        "restate/Cargo.toml",
    ]);
    // The workspace's flags are for linking RocksDB.
    install::run(
        cargo.env("CARGO_ENCODED_RUSTFLAGS", "").arg("--target-dir").arg(install::home()?.join(BUILD)),
    )
}

pub(super) async fn run_engine(phases: &[Phase]) -> Result<Vec<Figures>> {
    Node::start(&DataFolder::temporary()?, None).await?.measure(Meter::default(), phases).await
}

pub(super) async fn run_shop(phases: &[Phase]) -> Result<Vec<Figures>> {
    let folder = DataFolder::temporary()?;
    let mut postgres = Postgres::start_with(&folder, &Trial::POSTGRES, &[]).await?;
    let database = postgres.create_database("shop").await?;
    let books = connect(&database).await?;
    books.batch_execute(concat!(include_str!("../restate/schema.sql"), "ANALYZE stock")).await?;
    let mut meter = Meter::default();
    meter.watch("postgres", postgres.process())?;
    let mut node = Node::start(&folder, Some(&database)).await?;
    let figures = node.measure(meter, phases).await?;

    let audit = books.query_one("TABLE audit", &[]).await?;
    let [orders, bad_orders, bad_skus] = [0, 1, 2].map(|column| audit.get::<_, i64>(column).cast_unsigned());
    ensure!(
        (orders, bad_orders, bad_skus) == (node.placed, 0, 0),
        "{} orders were placed, and the books have {orders}, with {bad_orders} orders and {bad_skus} SKUs wrong",
        node.placed
    );
    Ok(figures)
}

struct Node {
    server: Process,
    services: Process,
    ingress: Port,
    _ports: [Port; 3],
    placed: u64,
}

impl Node {
    /// Returns once a call has gone through. Without a database the participants only answer.
    async fn start(folder: &DataFolder, database: Option<&str>) -> Result<Self> {
        let [node, admin, ingress, endpoint] =
            [Port::claim()?, Port::claim()?, Port::claim()?, Port::claim()?];
        let mut server = Command::new(server_program()?);
        server.args(["--no-logo", "-c", &format!("{SOURCES}/{PEER}/restate.toml")]);
        server.env("RESTATE_BASE_DIR", folder.subfolder(PEER)?).envs([
            ("RESTATE_BIND_PORT", number(&node)),
            ("RESTATE_ADMIN__BIND_PORT", number(&admin)),
            ("RESTATE_INGRESS__BIND_PORT", number(&ingress)),
        ]);
        let mut server = Process::spawn(folder, PEER, server)?;
        let mut services = peer()?;
        // Every user of the machine can read a command line, and the URL holds a password.
        services.args(["serve", &number(&endpoint)]).env("PEER_DATABASE", database.unwrap_or_default());
        let services = Process::spawn(folder, "services", services)?;

        let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10)).build()?;
        let takes = async |port: &Port, path: &str, body: Value| {
            let answer = http.post(format!("http://{}{path}", port.address())).json(&body).send().await;
            answer.is_ok_and(|answer| answer.status().is_success())
        };
        let uri = format!("http://{}", endpoint.address());
        server.wait_until_ready(async || takes(&admin, "/deployments", json!({ "uri": uri })).await).await?;
        server
            .wait_until_ready(async || takes(&ingress, "/restate/call/Inventory/release", json!(0)).await)
            .await?;
        Ok(Self { server, services, ingress, _ports: [node, admin, endpoint], placed: 0 })
    }

    async fn measure(&mut self, mut meter: Meter, phases: &[Phase]) -> Result<Vec<Figures>> {
        meter.watch(ORCHESTRATOR, &self.server)?;
        meter.watch("services", &self.services)?;
        let figures = phases::measure(phases, &meter, async |pace, seconds| self.place(pace, seconds)).await;
        figures
            .map_err(|error| anyhow!("{error:#}\n{}\n{}", self.server.log_tail(), self.services.log_tail()))
    }

    /// Blocks until the orders have ended. The load gives up on one after a minute.
    fn place(&mut self, pace: Pace, seconds: u32) -> Result<Outcome> {
        let (kind, levels) = match pace {
            Pace::Rate(rate) => ("open", vec![rate.to_string(), (rate * BACKLOG_SECONDS).to_string()]),
            Pace::InFlight(orders) => ("closed", vec![orders.to_string()]),
        };
        let (first, seconds) = ((self.placed + 1).to_string(), seconds.to_string());
        let load = peer()?.args([kind, &number(&self.ingress), &first, &seconds]).args(levels).output()?;
        ensure!(load.status.success(), "the load failed: {}", String::from_utf8_lossy(&load.stderr));
        let outcome: Outcome =
            serde_json::from_slice(&load.stdout).context("cannot read the load's report")?;
        self.placed += outcome.sagas;
        Ok(outcome)
    }
}

fn number(port: &Port) -> String {
    port.address().port().to_string()
}

fn peer() -> Result<Command> {
    Ok(Command::new(install::home()?.join(BUILD).join("release/restate-peer")))
}

/// The binary itself, and not npm's script around it, so that its accounts are its own.
fn server_program() -> Result<PathBuf> {
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let package = format!("{PEER}/node_modules/@restatedev/restate-server-linux-{arch}");
    Ok(install::home()?.join(package).join("bin/restate-server"))
}
