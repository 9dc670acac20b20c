//! The reference system as real processes: the processor, the services and the gateway simulator.

use crate::{DataFolder, DatabaseServer, Port, Process, saga};
use anyhow::{Context, Result};
use sagastream_auditor::Access;
use sagastream_proto::Encoding;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

const LEDGER: &str = "ledger.jsonl";
const SAGA: &str = "saga.toml";
const STATE: &str = "state";

/// The files of the sagas that a whole shop runs beside the order saga.
const OTHER_SAGAS: [&str; 2] = ["payment-first.toml", "five-steps.toml"];

/// One process of a [`Shop`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Processor,
    Orders,
    Inventory,
    Payment,
    GatewaySimulator,
    Shipping,
    Loyalty,
    Notifications,
}

impl Role {
    /// What the order saga needs comes first.
    const ALL: [Self; 8] = [
        Self::Processor,
        Self::Orders,
        Self::Inventory,
        Self::Payment,
        Self::GatewaySimulator,
        Self::Shipping,
        Self::Loyalty,
        Self::Notifications,
    ];

    /// Whether it has a database of its own.
    fn is_service(self) -> bool {
        !matches!(self, Self::Processor | Self::GatewaySimulator)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Processor => "processor",
            Self::Orders => "orders",
            Self::Inventory => "inventory",
            Self::Payment => "payment",
            Self::GatewaySimulator => "gateway-simulator",
            Self::Shipping => "shipping",
            Self::Loyalty => "loyalty",
            Self::Notifications => "notifications",
        }
    }
}

/// How much of the shop runs.
#[derive(Clone, Debug)]
pub enum Extent {
    /// Only the processes that the order saga needs.
    OrderSaga,
    /// Every process, and these definitions beside the order saga's.
    Whole { payment_first: String, five_steps: String },
}

/// What a [`Shop`] is made of, and where it runs.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The paths of the two binaries.
    pub sagastream: PathBuf,
    pub shop: PathBuf,
    /// The text of the order saga's definition.
    pub saga: String,
    pub extent: Extent,
    pub encoding: Encoding,
    pub brokers: String,
    pub database: DatabaseServer,
    /// Begins the name of every topic, consumer group and database, so that shops can share servers
    /// with each other and with anything else. [`Plan::unique_prefix`] makes one.
    pub prefix: String,
}

impl Plan {
    /// Such as `demo-5f0c2a9e-`.
    pub fn unique_prefix(purpose: &str) -> String {
        format!("{purpose}-{:08x}-", uuid::Uuid::new_v4().as_fields().0)
    }

    /// The processor's application.
    pub fn app(&self) -> String {
        format!("{}order-saga", self.prefix)
    }

    /// The processes that run.
    pub fn roles(&self) -> &'static [Role] {
        match self.extent {
            Extent::OrderSaga => &Role::ALL[..5],
            Extent::Whole { .. } => &Role::ALL,
        }
    }

    fn database_name(&self, role: Role) -> String {
        format!("{}{}", self.prefix, role.name())
    }

    fn database_url(&self, role: Role) -> String {
        self.database.url_of(&self.database_name(role))
    }
}

/// A running shop with no prices and no stock. Dropping it kills its processes, and leaves its topics
/// and databases on their servers. A data folder holds at most one.
#[derive(Debug)]
pub struct Shop {
    processes: BTreeMap<Role, Process>,
    ports: BTreeMap<Role, Port>,
    plan: Plan,
    home: PathBuf,
    http: reqwest::Client,
}

impl Shop {
    /// Creates the databases and starts every process, and returns once all are ready.
    pub async fn start(folder: &DataFolder, plan: Plan) -> Result<Self> {
        Self::start_adjusted(folder, plan, |_, _| {}).await
    }

    /// The same, with `adjust` adding options or environment variables to each process's command.
    pub async fn start_adjusted(
        folder: &DataFolder,
        plan: Plan,
        adjust: impl Fn(Role, &mut Command),
    ) -> Result<Self> {
        let home = folder.subfolder("shop")?;
        fs::write(home.join(SAGA), saga::with_prefix(&plan.saga, &plan.prefix)?)?;
        if let Extent::Whole { payment_first, five_steps } = &plan.extent {
            for (file, text) in OTHER_SAGAS.into_iter().zip([payment_first, five_steps]) {
                fs::write(home.join(file), saga::with_prefix(text, &plan.prefix)?)?;
            }
        }
        let roles = plan.roles();
        for &role in roles.iter().filter(|role| role.is_service()) {
            plan.database.create_database(&plan.database_name(role)).await?;
        }
        let ports = roles.iter().map(|&role| Ok((role, Port::claim()?))).collect::<Result<_>>()?;
        let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(30)).build()?;
        let mut shop = Self { processes: BTreeMap::new(), ports, plan, home, http };
        for &role in roles {
            let mut command = shop.command(role, &shop.ports[&role], STATE);
            adjust(role, &mut command);
            shop.processes.insert(role, Process::spawn(folder, role.name(), command)?);
        }
        for &role in roles {
            shop.wait_until_ready(role).await?;
        }
        Ok(shop)
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The base URL of a process's HTTP routes.
    pub fn url(&self, role: Role) -> String {
        format!("http://{}", self.ports[&role].address())
    }

    /// What the auditor needs to place orders and read the books.
    pub fn access(&self) -> Access {
        Access {
            orders: self.url(Role::Orders),
            inventory: self.url(Role::Inventory),
            orders_database: self.plan.database_url(Role::Orders),
            inventory_database: self.plan.database_url(Role::Inventory),
            payment_database: self.plan.database_url(Role::Payment),
            ledger: self.home.join(LEDGER),
        }
    }

    /// The processor's state folder.
    pub fn state_dir(&self) -> PathBuf {
        self.home.join(STATE)
    }

    /// For killing, stopping or freezing a process.
    pub fn process(&mut self, role: Role) -> &mut Process {
        self.processes.get_mut(&role).expect("every role has a process")
    }

    /// Starts a process again on the same port and data, first killing it if it still runs, and returns
    /// once it is ready.
    pub async fn restart(&mut self, role: Role) -> Result<()> {
        self.process(role).respawn()?;
        self.wait_until_ready(role).await
    }

    /// Starts one more instance of a service, which is the caller's to keep, and returns once it is ready.
    pub async fn start_twin(&self, folder: &DataFolder, role: Role, port: &Port) -> Result<Process> {
        let name = format!("{}-twin", role.name());
        let mut twin = Process::spawn(folder, &name, self.command(role, port, &name))?;
        twin.wait_until_ready(self.readiness(port)).await?;
        Ok(twin)
    }

    /// Starts one more processor, which is the caller's to keep, and doesn't wait for it to be ready. Also
    /// returns its state folder.
    pub fn add_processor(&self, folder: &DataFolder, name: &str, port: &Port) -> Result<(Process, PathBuf)> {
        Ok((Process::spawn(folder, name, self.command(Role::Processor, port, name))?, self.home.join(name)))
    }

    /// Hands a process over to the caller. The shop still keeps its port.
    pub fn detach(&mut self, role: Role) -> Process {
        self.processes.remove(&role).expect("every role has a process")
    }

    /// Replaces the order saga's file, and starts the processor again on the new one.
    pub async fn redefine(&mut self, saga: &str) -> Result<()> {
        fs::write(self.home.join(SAGA), saga::with_prefix(saga, &self.plan.prefix)?)?;
        self.plan.saga = saga.into();
        self.restart(Role::Processor).await
    }

    /// Posts JSON to a process. Fails on an error status.
    pub async fn post(&self, role: Role, path: &str, body: &Value) -> Result<()> {
        self.http.post(self.url(role) + path).json(body).send().await?.error_for_status()?;
        Ok(())
    }

    /// Puts JSON to a process. Fails on an error status.
    pub async fn put(&self, role: Role, path: &str, body: &Value) -> Result<()> {
        self.http.put(self.url(role) + path).json(body).send().await?.error_for_status()?;
        Ok(())
    }

    /// The JSON that a process gives for `GET path`. Fails on an error status.
    pub async fn get(&self, role: Role, path: &str) -> Result<Value> {
        let response = self.http.get(self.url(role) + path).send().await?.error_for_status()?;
        response.json().await.with_context(|| format!("cannot read the answer to GET {path}"))
    }

    /// Runs `work`, and fails as soon as a process ends by itself. An error comes with the logs that
    /// may explain it.
    pub async fn supervise<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::pin!(work);
        loop {
            let outcome = tokio::time::timeout(Duration::from_millis(100), &mut work).await;
            self.processes.values_mut().try_for_each(Process::check)?;
            if let Ok(result) = outcome {
                return result.map_err(|error| anyhow::anyhow!("{error:#}\n{}", self.log_tails()));
            }
        }
    }

    /// The end of every process's log.
    pub fn log_tails(&self) -> String {
        self.processes.values().map(Process::log_tail).collect::<Vec<_>>().join("\n")
    }

    /// Asks each running process to shut down, and waits for it.
    pub async fn stop(mut self) -> Result<()> {
        for process in self.processes.values_mut().filter(|process| process.id().is_some()) {
            process.stop().await?;
        }
        Ok(())
    }

    fn command(&self, role: Role, port: &Port, state_dir: &str) -> Command {
        let plan = &self.plan;
        let mut command = Command::new(if role == Role::Processor { &plan.sagastream } else { &plan.shop });
        let (app, gateway) = (plan.app(), self.url(Role::GatewaySimulator));
        let encoding = if plan.encoding == Encoding::Protobuf { "protobuf" } else { "json" };
        command.current_dir(&self.home).args::<&[&str], _>(&match role {
            Role::Processor => vec!["run", SAGA, "--app", &app, "--state-dir", state_dir],
            Role::Orders => vec![role.name(), "--app", &app, "--encoding", encoding],
            Role::Inventory | Role::Shipping | Role::Loyalty | Role::Notifications => vec![role.name()],
            Role::Payment => vec![role.name(), "--gateway", &gateway],
            Role::GatewaySimulator => vec![role.name(), "--ledger", LEDGER],
        });
        match (role, &plan.extent) {
            (Role::Processor, Extent::Whole { .. }) => command.args(OTHER_SAGAS),
            (Role::Orders, Extent::Whole { .. }) => {
                command.args(["--sagas", "order,payment-first,five-steps"])
            }
            _ => &mut command,
        };
        if role == Role::Orders {
            command.args(["--gateway", &gateway]);
            for shown in [Role::Processor, Role::Inventory, Role::Payment] {
                command.args([format!("--{}", shown.name()), self.url(shown)]);
            }
        }
        command.args(["--listen", &port.address().to_string()]);
        if role != Role::GatewaySimulator {
            command.args(["--brokers", &plan.brokers]);
        }
        if role.is_service() {
            // Every user of the machine can read a command line, and the URL may hold a password.
            command.args(["--prefix", &plan.prefix]).env("SHOP_DATABASE", plan.database_url(role));
        }
        command
    }

    async fn wait_until_ready(&mut self, role: Role) -> Result<()> {
        let ready = self.readiness(&self.ports[&role]);
        self.process(role).wait_until_ready(ready).await
    }

    fn readiness(&self, port: &Port) -> impl AsyncFn() -> bool + use<> {
        let (http, url) = (self.http.clone(), format!("http://{}/ready", port.address()));
        async move || http.get(&url).send().await.is_ok_and(|response| response.status().is_success())
    }
}
