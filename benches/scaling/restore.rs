//! How fast one instance with an empty folder rebuilds every saga from the changelog.

use crate::rig::Rig;
use anyhow::{Context, Result, ensure};
use sagastream_rig::{Load, Order};
use std::time::Instant;

/// About this many restored sagas are looked up.
const SAMPLE: u64 = 500;

/// Enough for every task to send something to each partition that it writes.
const SAGAS_AFTERWARDS: u64 = 500;

/// Stops the instances that run, and leaves a new one.
pub(crate) async fn measure(rig: &mut Rig) -> Result<()> {
    while let Some(instance) = rig.instances.pop() {
        instance.stop().await?;
    }
    let (stored, began) = (rig.ended(), Instant::now());
    rig.add("cold")?;
    rig.until("the restore", async |rig| Ok(rig.instances[0].is_ready().await.then_some(()))).await?;
    let took = began.elapsed();
    println!("\nCold restore, from the start of the process until /ready");
    println!(
        "{stored} sagas in {took:.2?}: {:.0} sagas/s (goal: at least 500000)",
        stored as f64 / took.as_secs_f64()
    );

    // An odd step, and no multiple of five, meets orders of every fate.
    let step = stored / SAMPLE / 10 * 10 + 1;
    for order in (0..stored).rev().step_by(step as usize).map(Order) {
        let saga_id = order.saga_id();
        let ended_as = rig.driver.play().ledger.final_state(order).context("a saga has not ended")?;
        let saga = rig.instances[0].api(&format!("sagas/{saga_id}")).await?;
        ensure!(saga["state"] == ended_as, "{saga_id} ended as {ended_as}, and was restored as {saga}");
    }

    // Anything that the new instance repeats comes before these sagas' outputs, and so is seen.
    rig.driver.play().load = Load::InFlight(SAGAS_AFTERWARDS);
    rig.reach(stored + SAGAS_AFTERWARDS).await?;
    rig.drain().await
}
