//! The processor alone, and the whole shop, both with default settings.

use crate::driver::{self, APP};
use crate::phases::{self, Figures, ORCHESTRATOR, Outcome, Phase};
use anyhow::Result;
use sagastream_auditor::Workload;
use sagastream_proto::Encoding;
use sagastream_rig::{Instance, Launch, Meter};
use sagastream_stack::{DataFolder, Extent, Kafka, Lifespan, Role, Trial};

const SAGASTREAM: &str = env!("CARGO_BIN_EXE_sagastream");
const SHOP: &str = env!("CARGO_BIN_EXE_shop");

pub(super) async fn run_processor(phases: &[Phase]) -> Result<Vec<Figures>> {
    let folder = DataFolder::temporary()?;
    let mut kafka = Kafka::start_for(&folder, Lifespan::Long).await?;
    let launch = Launch::order_saga(SAGASTREAM, APP);
    let mut instance = Instance::spawn(&folder, launch, "processor", &kafka.brokers())?;
    instance.wait_until_ready().await?;
    driver::measure(&mut kafka, &instance.process, phases).await
}

pub(super) async fn run_shop(phases: &[Phase]) -> Result<Vec<Figures>> {
    let mut trial =
        Trial::start(SAGASTREAM.as_ref(), SHOP.as_ref(), Extent::OrderSaga, Encoding::Json).await?;
    let mut meter = Meter::default();
    meter.watch("broker", trial.kafka.process())?;
    meter.watch("postgres", trial.postgres.process())?;
    for &role in trial.shop.plan().roles() {
        let name = if role == Role::Processor { ORCHESTRATOR } else { role.name() };
        meter.watch(name, trial.shop.process(role))?;
    }
    let mut workload = Workload::new(1);
    let figures = phases::measure(phases, &meter, async |pace, seconds| {
        let run = trial.run(workload.by_ref(), pace, seconds).await?;
        Ok(Outcome::new(run.orders, run.elapsed, &run.latencies))
    })
    .await?;
    trial.audit().await?;
    Ok(figures)
}
