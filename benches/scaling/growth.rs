//! Throughput with one, two and three instances, each added under full load.

use crate::rig::Rig;
use anyhow::Result;
use sagastream_rig::Load;
use std::time::Instant;

const NAMES: [&str; 3] = ["first", "second", "third"];

/// Leaves three instances running, with at least `sagas` stored.
pub(crate) async fn measure(rig: &mut Rig, sagas: u64, in_flight: u64) -> Result<()> {
    println!("\nThroughput, with {in_flight} sagas in flight");
    println!(
        "{:<11}{:>9}{:>10}{:>12}  Tasks on each (goal at three: 4 each)",
        "Instances", "Sagas/s", "Over", "Joined in"
    );
    for name in NAMES {
        let spawned = Instant::now();
        rig.add(name)?;
        let counts = rig.settle().await?.counts;
        let joined_in = spawned.elapsed();
        if rig.instances.len() == 1 {
            rig.driver.play().load = Load::InFlight(in_flight);
            // Not measured: the broker's JVM compiles its hot code.
            rig.reach(sagas / 3).await?;
        }

        let (before, began) = (rig.ended(), Instant::now());
        rig.reach(before + sagas / 6).await?;
        if rig.instances.len() == NAMES.len() {
            rig.reach(sagas).await?;
        }
        let (ended, took) = (rig.ended() - before, began.elapsed());
        let rate = ended as f64 / took.as_secs_f64();
        println!("{:<11}{rate:>9.0}{took:>10.1?}{joined_in:>12.1?}  {counts:?}", counts.len());
    }
    rig.drain().await?;
    println!("Orders cancelled by a timeout meanwhile: {}", rig.driver.play().ledger.window.cancelled);
    Ok(())
}
