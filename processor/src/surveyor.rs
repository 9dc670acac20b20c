//! Keeps watch on what others can change in Kafka, definitions and partition counts, reports restores, and
//! syncs the store.

use crate::board::Census;
use crate::instance::Instance;
use crate::kafka::Reader;
use crate::log::{Bound, Log};
use crate::program::Program;
use crate::{Error, Machine};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Well within a step's deadline, because replies may be waiting on a partition that nobody reads yet.
const INTERVAL: Duration = Duration::from_secs(2);
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// After a crash, an instance reads at most this much of the changelog again.
const SYNC_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) fn run<M: Machine>(instance: &Instance<M>) -> Result<(), Error> {
    let (mut reader, mut surveyed_at, mut reported_at) = (instance.reader(), Instant::now(), Instant::now());
    let mut synced_at = Instant::now();
    while instance.board.rest(INTERVAL) {
        if synced_at.elapsed() >= SYNC_INTERVAL {
            instance.store.sync()?;
            synced_at = Instant::now();
        }
        if surveyed_at.elapsed() >= INTERVAL {
            survey(instance, &mut reader).or_else(|error| error.if_passing().map(drop))?;
            surveyed_at = Instant::now();
        }
        if reported_at.elapsed() >= REPORT_INTERVAL {
            report(instance.board.census());
            reported_at = Instant::now();
        }
    }
    Ok(())
}

fn survey<M: Machine>(instance: &Instance<M>, reader: &mut Reader) -> Result<(), Error> {
    let layout = &instance.layout;
    layout.check_partitions(&layout.changelog, reader.partitions(&layout.changelog)?)?;
    let known = current_program(instance, reader)?;
    for (topic, partitions) in known.inputs() {
        if reader.partitions(topic)? > *partitions {
            tracing::info!(topic, "an input has gained partitions");
            return reload(instance, &known).map(drop);
        }
    }
    Ok(())
}

/// The instance's program, loaded anew if another instance has stored a definition since.
pub(crate) fn current_program<M: Machine>(
    instance: &Instance<M>,
    log: &mut impl Log,
) -> Result<Arc<Program<M>>, Error> {
    let known = Arc::clone(&instance.program.lock());
    let end = log.bounds(&[(&instance.layout.definitions, 0)], Bound::End).remove(0)?;
    if end == known.definitions_end { Ok(known) } else { reload(instance, &known) }
}

/// If the new program has more to read, every task starts again.
fn reload<M: Machine>(instance: &Instance<M>, known: &Arc<Program<M>>) -> Result<Arc<Program<M>>, Error> {
    let _loading = instance.loading.lock();
    let current = Arc::new(Program::load(&instance.settings, instance.layout.clone(), &instance.machine)?);
    *instance.program.lock() = Arc::clone(&current);
    if current.inputs() != known.inputs() {
        instance.board.close_all();
    }
    Ok(current)
}

fn report(Census { awaited, records_left, obstacle, .. }: Census) {
    match obstacle {
        _ if awaited == 0 => {}
        Some(error) => tracing::warn!(tasks = awaited, error, "tasks wait for Kafka"),
        None => tracing::info!(tasks = awaited, records_left, "restoring"),
    }
}
