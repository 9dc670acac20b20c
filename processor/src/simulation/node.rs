//! One machine: its state folder, the instance that runs on it, and what befalls them.

use super::audit::Audit;
use super::disk::Disk;
use super::kafka::{Broker, Link};
use super::process::{Process, WORKERS};
use super::{TASKS, chance};
use crate::Comparison;
use crate::store::Store;
use anyhow::{Result, ensure};
use sagastream_proto::Timestamp;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub(super) struct Node {
    pub link: Link,
    disk: Arc<Disk>,
    /// How many of the disk's writes have been audited.
    audited_writes: usize,
    is_standby: bool,
    process: Option<Process>,
    /// With how many turns of the world it will last.
    trouble: Option<(Trouble, u32)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trouble {
    Down,
    Frozen,
    CutOff,
}

impl Node {
    pub(super) fn new(broker: &Rc<RefCell<Broker>>, name: &str) -> Self {
        let link = Link::new(broker, name);
        Self {
            link,
            disk: Arc::default(),
            audited_writes: 0,
            is_standby: chance(70),
            process: None,
            trouble: None,
        }
    }

    /// Whether the group has its heartbeats.
    pub(super) fn is_heard(&self) -> bool {
        self.trouble.is_none()
    }

    pub(super) fn is_committing(&self) -> bool {
        self.is_heard() && self.process.as_ref().is_some_and(Process::is_committing)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.process.as_ref().is_some_and(Process::is_ready)
    }

    pub(super) fn suffer(&mut self, trouble: Trouble, turns: u32) {
        self.trouble = Some((trouble, turns));
        match trouble {
            Trouble::Down => self.crash(),
            Trouble::Frozen => self.link.note("freeze"),
            Trouble::CutOff => self.link.note("cut off"),
        }
    }

    fn crash(&mut self) {
        (self.process, self.audited_writes) = (None, 0);
        let event = match fastrand::u32(..6) {
            0 => {
                // The instance's id goes with its folder.
                self.link = Link::new(&self.link.broker, &format!("{}'", self.link.instance));
                self.disk = Arc::default();
                "crash, store lost"
            }
            1 => {
                self.disk.roll_back();
                "crash, store rolled back"
            }
            2 => {
                self.disk.cut_power();
                "crash, power cut"
            }
            _ => "crash, store kept",
        };
        self.link.note(event);
    }

    /// Lets this many turns of its trouble pass.
    pub(super) fn recover(&mut self, turns: u32) {
        if let Some((_, left)) = &mut self.trouble {
            *left = left.saturating_sub(turns);
            if *left == 0 {
                self.trouble = None;
                self.link.note("back");
            }
        }
    }

    /// The process, if it can run. One that has crashed is started again.
    fn running(&mut self, loss_percent: u32) -> Option<&mut Process> {
        match self.trouble {
            Some((Trouble::Down | Trouble::Frozen, _)) => return None,
            Some((Trouble::CutOff, _)) => self.link.loss_percent.set(100),
            None => self.link.loss_percent.set(loss_percent),
        }
        let start = || Process::start(self.link.clone(), self.disk.store(), self.is_standby);
        Some(self.process.get_or_insert_with(start))
    }

    /// Gives one of its threads a turn.
    pub(super) fn take_turn(&mut self, loss_percent: u32, now: Timestamp) -> Result<()> {
        let Some(process) = self.running(loss_percent) else { return Ok(()) };
        match fastrand::u32(..10) {
            0..4 => process.work(fastrand::usize(..WORKERS), 25, now)?,
            4..6 => process.fetch(true),
            6..8 => drop(process.restore(now)?),
            8 => process.tick(now),
            _ => process.poll_group(true),
        }
        Ok(())
    }

    /// Lets each of its threads do all that it can, with no mishap.
    pub(super) fn take_round(&mut self, now: Timestamp) -> Result<()> {
        let Some(process) = self.running(0) else { return Ok(()) };
        process.poll_group(false);
        for _ in 0..TASKS {
            while process.restore(now)? > 0 {}
        }
        process.tick(now);
        process.fetch(false);
        Ok((0..WORKERS).try_for_each(|worker| process.work(worker, 0, now))?)
    }

    pub(super) fn audit_store(&mut self, audit: &Audit) -> Result<()> {
        let writes = self.disk.writes();
        if std::mem::replace(&mut self.audited_writes, writes) == writes {
            return Ok(());
        }
        audit.check_store(&self.disk.store())
    }

    /// Compares the tasks that it owns or follows, as they stand.
    pub(super) fn compare(&self, rebuilt: &Store) -> Result<()> {
        let (mut comparison, owned) = (Comparison::default(), &self.process.as_ref().unwrap().tasks);
        for task in (0..TASKS).filter(|task| self.is_standby || owned.contains(task)) {
            comparison.compare(task, &self.disk.store(), rebuilt)?;
        }
        let (name, differences) = (&self.link.instance, comparison.differences);
        ensure!(differences.is_empty(), "rebuilding: {name} differs from the changelog: {differences:?}");
        Ok(())
    }
}
