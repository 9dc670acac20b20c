//! The whole shop under a measured load, with an audit at the end.

use crate::{DataFolder, Extent, Kafka, Lifespan, Plan, Postgres, Shop, cpu_time, own_cpu_time};
use anyhow::{Context, Result, ensure};
use sagastream_auditor::{
    Accepted, Audit, Books, Latencies, Order, Pace, Progress, Storefront, Workload, audit, run_load,
};
use sagastream_proto::Encoding;
use std::path::Path;
use std::time::{Duration, Instant};

/// A shop on servers of its own, stocked for a [`Workload`].
#[derive(Debug)]
pub struct Trial {
    pub shop: Shop,
    pub kafka: Kafka,
    pub postgres: Postgres,
    pub folder: DataFolder,
    accepted: Vec<Accepted>,
}

/// One phase of a [`Trial`].
#[derive(Debug)]
pub struct Measured {
    pub orders: usize,
    /// From the first order until the shop was at rest, with the last order's stock sold.
    pub elapsed: Duration,
    pub latencies: Latencies,
    /// What each used in that time: `kafka`, `postgres`, each role by its name, and this process as `load`.
    pub cpu: Vec<(&'static str, Duration)>,
}

impl Measured {
    /// Orders a second.
    pub fn rate(&self) -> f64 {
        self.orders as f64 / self.elapsed.as_secs_f64()
    }
}

impl Trial {
    /// Postgres's settings for a measurement. It syncs as usual.
    pub const POSTGRES: [&str; 2] = ["shared_buffers=256MB", "max_wal_size=4GB"];

    /// `sagastream` and `shop` are the two binaries.
    pub async fn start(sagastream: &Path, shop: &Path, extent: Extent, encoding: Encoding) -> Result<Self> {
        let folder = DataFolder::temporary()?;
        let (kafka, postgres) = tokio::try_join!(
            Kafka::start_for(&folder, Lifespan::Long),
            Postgres::start_with(&folder, &Self::POSTGRES, &[])
        )?;
        let plan = Plan {
            sagastream: sagastream.into(),
            shop: shop.into(),
            saga: include_str!("../../topology/sagas/order.toml").into(),
            extent,
            encoding,
            brokers: kafka.brokers(),
            database: postgres.server().clone(),
            prefix: String::new(),
        };
        let shop = Shop::start(&folder, plan).await?;
        Storefront::new(&shop.access())?.stock(&Workload::catalogue()).await?;
        Ok(Self { shop, kafka, postgres, folder, accepted: Vec::new() })
    }

    /// Places orders for `seconds`, and returns once the shop is at rest, so that the next phase inherits no
    /// backlog.
    pub async fn run(
        &mut self,
        orders: impl Iterator<Item = Order>,
        pace: Pace,
        seconds: u32,
    ) -> Result<Measured> {
        let (access, before, started) = (self.shop.access(), self.cpu()?, Instant::now());
        let orders = (0_u64..).zip(orders).map_while(|(number, order)| {
            let due_second = match pace {
                Pace::Rate(rate) => number / u64::from(rate),
                Pace::InFlight(_) => started.elapsed().as_secs(),
            };
            (due_second < seconds.into()).then_some(order)
        });
        let run = self.shop.supervise(run_load(&access, orders, pace, &Progress::default())).await?;
        self.shop.supervise(Books::settle(&access)).await?;
        let (orders, elapsed) = (run.accepted.len(), started.elapsed());
        let used = |((name, now), (_, before)): ((_, Duration), _)| (name, now.saturating_sub(before));
        let cpu = self.cpu()?.into_iter().zip(before).map(used).collect();
        self.accepted.extend(run.accepted);
        Ok(Measured { orders, elapsed, latencies: run.latencies, cpu })
    }

    /// Audits the orders of every phase so far, and fails unless that is clean.
    pub async fn audit(&mut self) -> Result<Audit> {
        let books = self.shop.supervise(Books::read_settled(&self.shop.access())).await?;
        let audit = audit(&Workload::catalogue(), &self.accepted, &books);
        ensure!(audit.is_clean(), "{audit}\n{}", self.shop.log_tails());
        Ok(audit)
    }

    /// The id of every process that [`Measured::cpu`] names, but for this one.
    pub fn processes(&mut self) -> Result<Vec<(&'static str, u32)>> {
        let mut ids = vec![("kafka", self.kafka.process().id()), ("postgres", self.postgres.process().id())];
        ids.extend(self.shop.plan().roles().iter().map(|&role| (role.name(), self.shop.process(role).id())));
        ids.into_iter()
            .map(|(name, id)| Ok((name, id.with_context(|| format!("{name} has ended"))?)))
            .collect()
    }

    fn cpu(&mut self) -> Result<Vec<(&'static str, Duration)>> {
        let times = self.processes()?.into_iter().map(|(name, id)| Ok((name, cpu_time(id)?)));
        let mut times = times.collect::<Result<Vec<_>>>()?;
        times.push(("load", own_cpu_time()?));
        Ok(times)
    }
}
