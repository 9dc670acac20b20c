//! One run: a storm of faults under load, then calm, in which everything must finish.

use super::audit::Audit;
use super::disk::Disk;
use super::kafka::{Broker, Link};
use super::node::{Node, Trouble};
use super::restores::catch_up;
use super::shop::Shop;
use super::witness::PROGRAM;
use super::{Flaw, TASKS, chance};
use crate::restore::STANDBY_INTERVAL;
use anyhow::{Result, bail};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

const STORM_TURNS: u32 = 700;
const MAX_CALM_ROUNDS: u32 = 100;

/// Rounds without a commit, in which the owners and standbys have time to store everything.
const QUIET_ROUNDS: u32 = 3;

/// What a run came to.
#[derive(Debug, PartialEq)]
pub(super) struct Summary {
    pub digest: u64,
    pub events: BTreeMap<&'static str, u64>,
}

struct World {
    broker: Rc<RefCell<Broker>>,
    nodes: Vec<Node>,
    shop: Shop,
    audit: Audit,
}

/// How rough a run's storm is. Each seed has its own, because no one mixture finds everything.
struct Weather {
    longest_turn_ms: u64,
    loss_percent: u32,
    faults_per_mille: u32,
    /// Whether hours may go by between two turns.
    has_leaps: bool,
}

/// An error names the check that failed, before a colon.
pub(super) fn run(seed: u64, flaw: Option<Flaw>, prints_events: bool) -> Result<Summary> {
    fastrand::seed(seed);
    let broker = Rc::new(RefCell::new(Broker::new(flaw)));
    broker.borrow_mut().prints_events = prints_events;
    let nodes =
        ["a", "b", "c"][..fastrand::usize(2..=3)].iter().map(|name| Node::new(&broker, name)).collect();
    let mut world = World { broker, nodes, shop: Shop::default(), audit: Audit::default() };
    let weather = Weather {
        longest_turn_ms: [10, 50, 250][fastrand::usize(..3)],
        loss_percent: fastrand::u32(..5),
        faults_per_mille: fastrand::u32(3..20),
        has_leaps: chance(40),
    };
    for _ in 0..STORM_TURNS {
        world.take_turn(&weather)?;
    }
    world.heal()?;
    world.check_ending()?;
    let events = std::mem::take(&mut world.broker.borrow_mut().events);
    Ok(Summary { digest: world.audit.digest, events })
}

impl World {
    fn take_turn(&mut self, weather: &Weather) -> Result<()> {
        self.broker.borrow_mut().pass(Duration::from_millis(fastrand::u64(1..=weather.longest_turn_ms)));
        self.nodes.iter_mut().for_each(|node| node.recover(1));
        let chosen = fastrand::usize(..self.nodes.len());
        // Faults favour the middle of a commit.
        let odds = weather.faults_per_mille * if self.nodes[chosen].is_committing() { 3 } else { 1 };
        if fastrand::u32(..1000) < odds {
            self.strike(chosen);
        }
        let mut broker = self.broker.borrow_mut();
        match fastrand::u32(..200) {
            0..3 => self.shop.place_order(&mut broker, &mut self.audit),
            3 => self.shop.cancel(&mut broker, &mut self.audit),
            4..20 if !self.shop.commands.is_empty() => {
                self.shop.answer(true, &mut broker, &mut self.audit)?
            }
            20..36 => broker.catch_up(70),
            36..46 => coordinate(&mut broker, &self.nodes, 30),
            46 => broker.compact(&PROGRAM.layout.changelog),
            47..49 if weather.has_leaps => {
                broker.pass(Duration::from_hours([2, 11, 25][fastrand::usize(..3)]));
                broker.note("world", "hours pass");
                broker.compact(&PROGRAM.layout.changelog);
            }
            _ => {
                let now = broker.now;
                drop(broker);
                self.nodes[chosen].take_turn(weather.loss_percent, now)?;
                return self.audit(chosen);
            }
        }
        self.shop.commands.extend(self.audit.follow(&mut broker)?);
        Ok(())
    }

    fn strike(&mut self, chosen: usize) {
        let (node, turns) =
            (&mut self.nodes[chosen], fastrand::u32(1..=[20, 100, 400][fastrand::usize(..3)]));
        match fastrand::u32(..12) {
            0..3 => node.suffer(Trouble::Down, turns),
            3..6 => node.suffer(Trouble::Frozen, turns),
            6 => node.suffer(Trouble::CutOff, turns),
            7 => self.nodes.iter_mut().for_each(|node| node.suffer(Trouble::CutOff, turns.min(50))),
            8..10 => {
                node.link.note("evicted while it runs");
                self.broker.borrow_mut().group.evict(|instance| instance == &*node.link.instance);
            }
            _ => {
                node.link.note("tasks are dealt anew");
                self.broker.borrow_mut().group.reshuffle();
            }
        }
    }

    /// Checks what a node's turn has committed and stored.
    fn audit(&mut self, node: usize) -> Result<()> {
        self.shop.commands.extend(self.audit.follow(&mut self.broker.borrow_mut())?);
        self.nodes[node].audit_store(&self.audit)
    }

    /// Ends every fault, and runs until nothing is left to do.
    fn heal(&mut self) -> Result<()> {
        self.broker.borrow_mut().note("world", "calm");
        self.nodes.iter_mut().for_each(|node| node.recover(u32::MAX));
        let mut quiet_rounds = 0;
        for _ in 0..MAX_CALM_ROUNDS {
            let (digest, is_finished) = (self.audit.digest, self.audit.unfinished().is_none());
            if is_finished && quiet_rounds >= QUIET_ROUNDS && self.nodes.iter().all(Node::is_ready) {
                return Ok(());
            }
            // If nothing happens, a saga is waiting for its deadline.
            let seconds =
                if is_finished { STANDBY_INTERVAL.as_secs() } else { 1 << (2 * quiet_rounds).min(8) };
            self.take_round(Duration::from_secs(seconds))?;
            let is_quiet = digest == self.audit.digest && is_finished == self.audit.unfinished().is_none();
            quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
        }
        bail!("progress: {}", self.audit.unfinished().unwrap_or("the instances do not come to rest".into()))
    }

    fn take_round(&mut self, pause: Duration) -> Result<()> {
        self.broker.borrow_mut().pass(pause);
        coordinate(&mut self.broker.borrow_mut(), &self.nodes, 100);
        for node in 0..self.nodes.len() {
            self.broker.borrow_mut().catch_up(100);
            let now = self.broker.borrow().now;
            self.nodes[node].take_round(now)?;
            self.audit(node)?;
        }
        while !self.shop.commands.is_empty() {
            self.shop.answer(false, &mut self.broker.borrow_mut(), &mut self.audit)?;
        }
        Ok(())
    }

    fn check_ending(&self) -> Result<()> {
        self.shop.check_books(&mut self.broker.borrow_mut(), &self.audit)?;
        let (rebuilt, mut link) = (Arc::new(Disk::default()).store(), Link::new(&self.broker, "audit"));
        for task in 0..TASKS {
            catch_up(&rebuilt, task, &mut link)?;
        }
        self.nodes.iter().try_for_each(|node| node.compare(&rebuilt))
    }
}

/// Evicts this share of the members that are silent, and rebalances. Safety may not rest on how long that takes.
fn coordinate(broker: &mut Broker, nodes: &[Node], percent: u32) {
    let is_heard =
        |instance: &str| nodes.iter().any(|node| node.is_heard() && *node.link.instance == *instance);
    broker.group.evict(|instance| !is_heard(instance) && chance(percent));
    broker.group.rebalance();
}
