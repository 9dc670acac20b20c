//! Comparing a state folder with one that is rebuilt from the changelog.

use super::replay::{Replay, Replayed};
use crate::error::patiently;
use crate::kafka::{Reader, Routes};
use crate::log::{Bound, Log};
use crate::store::Store;
use crate::{Error, format};
use sagastream_proto::{Timestamp, topics};
use sagastream_transport::KafkaSettings;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

/// For Kafka to answer, and for an open transaction to time out.
const PATIENCE: Duration = Duration::from_secs(30);

/// The most differences that are listed.
const MAX_LISTED: usize = 20;

/// What [`verify`] found.
#[derive(Debug, Default)]
pub struct Comparison {
    /// Those that the folder holds.
    pub tasks: u32,
    pub states: u64,
    /// The first few.
    pub differences: Vec<String>,
}

/// Compares each task in a stopped instance's folder with its changelog, after reading the folder the records
/// that it has not had yet. It needs room for a second copy inside the folder. Blocks.
pub fn verify(kafka: &KafkaSettings, app: &str, state_dir: &Path) -> Result<Comparison, Error> {
    let kept = Store::open(state_dir)?;
    let scratch = tempfile::tempdir_in(state_dir)?;
    let rebuilt = Store::open(scratch.path())?;
    let (mut reader, changelog) =
        (Reader::new(&Routes::new(kafka), app, String::new()), topics::changelog(app));
    let mut comparison = Comparison::default();
    for task in 0..patiently(PATIENCE, || Ok(reader.partitions(&changelog)?))? {
        let Some(progress) = kept.progress(task)? else { continue };
        let end = patiently(PATIENCE, || {
            Ok(reader.bounds(&[(&changelog, task.cast_signed())], Bound::End).remove(0)?)
        })?;
        catch_up(&rebuilt, task, &mut reader, &changelog, end)?;
        // A mistaken --app or --brokers must not cost a sound folder its rows.
        if rebuilt.progress(task)?.and_then(|logged| logged.lineage) != progress.lineage {
            comparison
                .note(task, format!("it was not built from {changelog}, or its first restore has not ended"));
        } else if let Some(reason) = catch_up(&kept, task, &mut reader, &changelog, end)? {
            comparison.note(task, format!("it was emptied, because {reason}"));
        } else {
            comparison.compare(task, &kept, &rebuilt)?;
        }
    }
    if comparison.tasks == 0 && comparison.differences.is_empty() {
        comparison
            .differences
            .push("it holds no task: it is new, or was damaged and has been emptied".into());
    }
    Ok(comparison)
}

/// Returns why the store was wiped instead, if it was.
fn catch_up(
    store: &Store,
    task: u32,
    log: &mut impl Log,
    changelog: &str,
    end: i64,
) -> Result<Option<&'static str>, Error> {
    let mut replay = Replay::start(task, store.clone(), Timestamp::now())?;
    loop {
        let advance = || match replay.advance(log, changelog, Some(end), Timestamp::now())? {
            Replayed::Blocked => {
                Err(Error::Away(format!("partition {task} of {changelog} has an open transaction")))
            }
            replayed => Ok(replayed),
        };
        match patiently(PATIENCE, advance)? {
            Replayed::Wholly => return Ok(None),
            Replayed::Wiped(reason) => return Ok(Some(reason)),
            Replayed::Partly | Replayed::Blocked => {}
        }
    }
}

impl Comparison {
    pub(crate) fn compare(&mut self, task: u32, kept: &Store, rebuilt: &Store) -> Result<(), Error> {
        self.tasks += 1;
        let mut differs = Vec::new();
        let mut note = |key: &[u8], how| {
            differs.push(format!("{:?} {how}", String::from_utf8_lossy(key)));
            if differs.len() < MAX_LISTED { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        rebuilt.visit_states(task, &mut |key, value| {
            self.states += 1;
            Ok(match kept.state(task, key)? {
                None => note(key, "is missing"),
                Some(state) if state != value => note(key, "differs"),
                _ if !kept.has_marks(task, key, format::decode_marks(value)?)? => {
                    note(key, "lacks an index row")
                }
                _ => ControlFlow::Continue(()),
            })
        })?;
        kept.visit_states(task, &mut |key, _| {
            let is_logged = rebuilt.state(task, key)?.is_some();
            Ok(if is_logged { ControlFlow::Continue(()) } else { note(key, "is not in the changelog") })
        })?;
        if kept.counts(task)? != rebuilt.counts(task)? {
            differs.push("its counts differ".into());
        }
        differs.into_iter().for_each(|difference| self.note(task, difference));
        Ok(())
    }

    fn note(&mut self, task: u32, difference: String) {
        if self.differences.len() < MAX_LISTED {
            self.differences.push(format!("task {task}: {difference}"));
        }
    }
}
