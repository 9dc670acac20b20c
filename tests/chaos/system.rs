//! Everything that runs. A fault holds its target's lock until the target has recovered.

use crate::cluster::Cluster;
use anyhow::{Result, ensure};
use sagastream_auditor::Access;
use sagastream_proto::Encoding;
use sagastream_stack::{
    DataFolder, Extent, Kafka, Lifespan, Plan, Port, Postgres, Process, Proxy, Role, Shop,
};
use std::path::PathBuf;
use std::time::Duration;
use tokio::sync::Mutex;

const SERVICES: [Role; 4] = [Role::Orders, Role::Inventory, Role::Payment, Role::GatewaySimulator];

/// One of the product's processes.
pub(crate) struct Program {
    pub(crate) name: String,
    pub(crate) url: String,
    pub(crate) process: Mutex<Process>,
}

pub(crate) struct Processor {
    pub(crate) program: Program,
    pub(crate) state_dir: PathBuf,
}

/// The product reaches its servers only through the proxies, and the checks never do.
pub(crate) struct System {
    pub(crate) processors: Vec<Processor>,
    pub(crate) services: Vec<Program>,
    /// Under one lock, so that at most one broker is out at a time.
    pub(crate) brokers: Mutex<[Kafka; 3]>,
    pub(crate) broker_proxies: [Proxy; 3],
    pub(crate) postgres: Mutex<Postgres>,
    pub(crate) postgres_proxy: Proxy,
    pub(crate) cluster: Cluster,
    pub(crate) access: Access,
    pub(crate) http: reqwest::Client,
    pub(crate) shop: Shop,
    _ports: Vec<Port>,
}

impl System {
    pub(crate) async fn start(folder: &DataFolder) -> Result<Self> {
        // Brokers that are killed come back cold, so the optimising compiler would never repay its cost.
        let (brokers, postgres) =
            tokio::try_join!(Kafka::start_three(folder, Lifespan::Brief), Postgres::start(folder))?;
        let [(first, one), (second, two), (third, three)] = brokers;
        let (brokers, broker_proxies) = ([first, second, third], [one, two, three]);
        let cluster = Cluster::new(&brokers);
        cluster.wait_until_in_sync(0).await?;

        let (postgres_proxy, database) = Proxy::for_postgres(&postgres).await?;
        let plan = Plan {
            sagastream: env!("CARGO_BIN_EXE_sagastream").into(),
            shop: env!("CARGO_BIN_EXE_shop").into(),
            saga: include_str!("../../topology/sagas/order.toml").into(),
            extent: Extent::OrderSaga,
            encoding: Encoding::Json,
            brokers: broker_proxies.each_ref().map(|proxy| proxy.address().to_string()).join(","),
            database,
            prefix: String::new(),
        };
        let mut shop = Shop::start(folder, plan).await?;
        let state_dir = shop.state_dir();
        let mut processors = vec![Processor { program: Program::of(&mut shop, Role::Processor), state_dir }];
        let ports = vec![Port::claim()?, Port::claim()?];
        for (number, port) in (2..).zip(&ports) {
            let (name, url) = (format!("processor-{number}"), format!("http://{}", port.address()));
            let (process, state_dir) = shop.add_processor(folder, &name, port)?;
            processors.push(Processor { program: Program { name, url, process: process.into() }, state_dir });
        }

        let direct = |role: Role| postgres.server().url_of(role.name());
        let system = Self {
            processors,
            services: SERVICES.map(|role| Program::of(&mut shop, role)).into(),
            access: Access {
                orders_database: direct(Role::Orders),
                inventory_database: direct(Role::Inventory),
                payment_database: direct(Role::Payment),
                ..shop.access()
            },
            brokers: brokers.into(),
            broker_proxies,
            postgres: postgres.into(),
            postgres_proxy,
            cluster,
            http: reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(30)).build()?,
            shop,
            _ports: ports,
        };
        for Processor { program, .. } in &system.processors {
            system.wait_until_ready(program, &mut *program.process.lock().await).await?;
        }
        Ok(system)
    }

    pub(crate) async fn wait_until_ready(&self, program: &Program, process: &mut Process) -> Result<()> {
        let url = format!("{}/ready", program.url);
        let ready =
            async || self.http.get(&url).send().await.is_ok_and(|answer| answer.status().is_success());
        process.wait_until_ready(ready).await
    }

    /// Runs `work`, and fails as soon as a process ends by itself.
    pub(crate) async fn supervise<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::pin!(work);
        loop {
            let outcome = tokio::time::timeout(Duration::from_millis(200), &mut work).await;
            self.check()?;
            if let Ok(result) = outcome {
                return result;
            }
        }
    }

    /// A process that is locked is checked by the fault that holds it.
    fn check(&self) -> Result<()> {
        for program in self.processors.iter().map(|processor| &processor.program).chain(&self.services) {
            program.process.try_lock().map_or(Ok(()), |mut process| process.check())?;
        }
        if let Ok(mut brokers) = self.brokers.try_lock() {
            brokers.iter_mut().try_for_each(|broker| broker.process().check())?;
        }
        self.postgres.try_lock().map_or(Ok(()), |mut postgres| postgres.process().check())
    }
}

impl Program {
    fn of(shop: &mut Shop, role: Role) -> Self {
        Self { name: role.name().into(), url: shop.url(role), process: shop.detach(role).into() }
    }
}

/// Asks one of the product's processes to shut down, and fails unless it does so without an error.
pub(crate) async fn stop_cleanly(process: &mut Process) -> Result<()> {
    process.check()?;
    let status = process.stop().await?;
    ensure!(status.success(), "a clean stop ended with {status}\n{}", process.log_tail());
    Ok(())
}
