//! The broker, the instances and the driver, and waiting on them.

use crate::group::{Group, Owners};
use crate::{APP, TASKS};
use anyhow::{Context, Result};
use sagastream_rig::{Driver, Instance, Launch, Ledger, Load, Script};
use sagastream_stack::{DataFolder, Kafka, Lifespan, Proxy, wait_for};
use sagastream_transport::KafkaSettings;

const LAUNCH: Launch = Launch::order_saga(env!("CARGO_BIN_EXE_sagastream"), APP);

/// A long wait gives up only if not even this many sagas end in [`sagastream_stack::PATIENCE`].
const PROGRESS: u64 = 10_000;

pub(crate) struct Rig {
    pub driver: Driver,
    /// Those that should share the tasks, oldest first.
    pub instances: Vec<Instance>,
    pub proxy: Proxy,
    group: Group,
    kafka: Kafka,
    folder: DataFolder,
}

/// How the tasks are shared, once they have come to rest.
pub(crate) struct Shares {
    /// The tasks that each instance says it runs.
    pub counts: Vec<u32>,
    pub owners: Owners,
}

impl Rig {
    pub(crate) async fn start() -> Result<Self> {
        let folder = DataFolder::temporary()?;
        let (kafka, proxy) = Kafka::start_with_proxy(&folder, Lifespan::Long).await?;
        let settings = KafkaSettings::new(kafka.brokers());
        Ok(Self {
            driver: Driver::start(&settings, Script::new(APP)).await?,
            instances: Vec::new(),
            group: Group::connect(&settings)?,
            proxy,
            kafka,
            folder,
        })
    }

    /// Starts an instance. A new name has an empty state folder.
    pub(crate) fn add(&mut self, name: &str) -> Result<()> {
        self.add_with(name, &self.kafka.brokers())
    }

    /// As [`Rig::add`], for an instance that reaches the broker only through the proxy.
    pub(crate) fn add_proxied(&mut self, name: &str) -> Result<()> {
        self.add_with(name, &self.proxy.address().to_string())
    }

    fn add_with(&mut self, name: &str, brokers: &str) -> Result<()> {
        self.instances.push(Instance::spawn(&self.folder, LAUNCH, name, brokers)?);
        Ok(())
    }

    /// The newest instance, which is then no longer expected to run.
    pub(crate) fn take_newest(&mut self) -> Result<Instance> {
        self.instances.pop().context("no instance runs")
    }

    /// Waits until every instance is ready and runs an equal share of the tasks.
    pub(crate) async fn settle(&mut self) -> Result<Shares> {
        self.until("the tasks to be shared evenly", async |rig| {
            let mut counts = Vec::new();
            for instance in &rig.instances {
                counts.extend(instance.running_tasks().await?);
            }
            let members = rig.instances.len();
            if counts != vec![TASKS / members as u32; members] {
                return Ok(None);
            }
            Ok(rig.group.owners(members)?.map(|owners| Shares { counts, owners }))
        })
        .await
    }

    pub(crate) fn ended(&self) -> u64 {
        self.driver.play().ledger.ended()
    }

    /// Waits until this many sagas have ended since the benchmark began.
    pub(crate) async fn reach(&mut self, sagas: u64) -> Result<()> {
        while self.ended() < sagas {
            let next = sagas.min(self.ended() + PROGRESS);
            self.until_ledger("more sagas to end", |ledger| ledger.ended() >= next).await?;
        }
        Ok(())
    }

    /// Starts no more sagas, and waits until every one has ended.
    pub(crate) async fn drain(&mut self) -> Result<()> {
        self.driver.play().load = Load::Off;
        self.until_ledger("every saga to end", |ledger| ledger.in_flight() == 0).await
    }

    async fn until_ledger(&mut self, what: &str, holds: impl Fn(&Ledger) -> bool) -> Result<()> {
        self.until(what, async |rig| Ok(holds(&rig.driver.play().ledger).then_some(()))).await
    }

    /// As [`wait_for`], but fails as soon as a process dies or an output is wrong.
    pub(crate) async fn until<T>(
        &mut self,
        what: &str,
        probe: impl AsyncFn(&Self) -> Result<Option<T>>,
    ) -> Result<T> {
        wait_for(what, async || {
            self.driver.check()?;
            self.kafka.process().check()?;
            self.instances.iter_mut().try_for_each(|instance| instance.process.check())?;
            probe(self).await
        })
        .await
    }

    pub(crate) fn log_tails(&self) -> String {
        self.instances.iter().map(|instance| instance.process.log_tail() + "\n").collect()
    }
}
