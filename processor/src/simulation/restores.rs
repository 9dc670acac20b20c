//! Replays and comparisons, one case at a time.

use super::DAWN;
use super::disk::Disk;
use super::kafka::{Broker, Link, Record};
use super::witness::PROGRAM;
use crate::Comparison;
use crate::changelog::{CHECKPOINT_KEY, Checkpoint, MAX_ABSENCE};
use crate::format::{self, Marks};
use crate::log::{Bound, Log};
use crate::restore::{Replay, Replayed};
use crate::store::{Changes, Store, Timer};
use anyhow::{Result, bail};
use bytes::Bytes;
use sagastream_proto::Timestamp;
use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// Replays a task's changelog to its end. Returns why the store was wiped instead, if it was.
pub(super) fn catch_up(store: &Store, task: u32, link: &mut Link) -> Result<Option<&'static str>> {
    let now = link.broker.borrow().now;
    finish(Replay::start(task, store.clone(), now)?, task, link)
}

fn finish(mut replay: Replay, task: u32, link: &mut Link) -> Result<Option<&'static str>> {
    let (changelog, now) = (PROGRAM.layout.changelog.as_str(), link.broker.borrow().now);
    let end = link.bounds(&[(changelog, task.cast_signed())], Bound::End).remove(0)?;
    loop {
        match replay.advance(link, changelog, Some(end), now)? {
            Replayed::Partly => {}
            Replayed::Blocked => bail!("progress: a transaction stays open"),
            Replayed::Wholly => return Ok(None),
            Replayed::Wiped(reason) => return Ok(Some(reason)),
        }
    }
}

/// Task 0's changelog, whose states are their marks and a text.
struct Changelog {
    link: Link,
    lineage: u64,
}

impl Changelog {
    fn new(lineage: u64) -> Self {
        let broker = Broker::new(None);
        Self { link: Link::new(&Rc::new(RefCell::new(broker)), "a"), lineage }
    }

    fn log(&self, key: &str, state: Option<Vec<u8>>) {
        let mut checkpoint = Vec::new();
        format::encode(&Checkpoint { lineage: self.lineage, inputs: Vec::new() }, &mut checkpoint);
        let mut broker = self.link.broker.borrow_mut();
        for (key, value) in [(key.as_bytes(), state), (CHECKPOINT_KEY, Some(checkpoint))] {
            let (key, value) = (Bytes::copy_from_slice(key), value.map(Bytes::from));
            let record = Record { key, value, written_at: broker.now, origin: None };
            broker.partition(&PROGRAM.layout.changelog, 0).append(None, record);
        }
    }

    fn with(self, keys: &[&str]) -> Self {
        keys.iter().for_each(|key| self.log(key, state(Marks::default(), "")));
        self
    }

    fn pass(&self, time: Duration) {
        self.link.broker.borrow_mut().pass(time);
    }

    fn replay_into(&mut self, store: &Store) -> Option<&'static str> {
        catch_up(store, 0, &mut self.link).unwrap()
    }

    fn rebuilt(&mut self) -> Store {
        let store = Arc::new(Disk::default()).store();
        assert_eq!(self.replay_into(&store), None);
        store
    }

    fn assert_wipes_and_rebuilds(&mut self, store: &Store, reason: &str, keys: &[&str]) {
        assert!(self.replay_into(store).unwrap().contains(reason));
        assert!(keys_of(store).is_empty() && store.progress(0).unwrap().is_none());
        assert_eq!(self.replay_into(store), None);
        assert_eq!(keys_of(store), keys);
    }
}

fn state(marks: Marks, text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    format::encode(&(marks, text), &mut bytes);
    Some(bytes)
}

fn due_in(seconds: u64) -> Marks {
    Marks { deadline: Some(DAWN + Duration::from_secs(seconds)), ..Marks::default() }
}

fn keys_of(store: &Store) -> Vec<String> {
    let mut keys = Vec::new();
    let mut visit = |key: &[u8], _: &[u8]| {
        keys.push(String::from_utf8_lossy(key).into_owned());
        Ok(ControlFlow::Continue(()))
    };
    store.visit_states(0, &mut visit).unwrap();
    keys
}

#[test]
fn a_store_that_is_ahead_of_its_changelog_is_rebuilt() {
    // The second changelog ends just where the store's last checkpoint was.
    for (had, keys) in [(&["a", "b", "c"][..], &["a"][..]), (&["a", "b"], &["a"]), (&["a"], &[])] {
        let store = Changelog::new(1).with(had).rebuilt();
        let mut shorter = Changelog::new(1).with(keys);
        if had.len() == 2 {
            shorter.link.broker.borrow_mut().partition(&PROGRAM.layout.changelog, 0).write_marker(0, false);
        }
        shorter.assert_wipes_and_rebuilds(&store, "holds more than its changelog", keys);
    }
}

#[test]
fn a_store_from_another_changelog_is_rebuilt() {
    let store = Changelog::new(1).with(&["a"]).rebuilt();
    Changelog::new(2).with(&["x", "y"]).assert_wipes_and_rebuilds(&store, "another changelog", &["x", "y"]);
}

#[test]
fn a_store_that_has_been_behind_for_too_long_is_rebuilt() {
    let mut changelog = Changelog::new(1).with(&["a", "b"]);
    let (in_time, late) = (changelog.rebuilt(), changelog.rebuilt());
    changelog.log("a", None);
    changelog.pass(MAX_ABSENCE);
    assert_eq!(changelog.replay_into(&in_time), None);
    changelog.pass(Duration::from_millis(1));
    changelog.assert_wipes_and_rebuilds(&late, "missed deletions", &["b"]);
}

#[test]
fn a_store_that_has_missed_nothing_is_kept_however_old() {
    let mut changelog = Changelog::new(1).with(&["a"]);
    let store = changelog.rebuilt();
    changelog.pass(MAX_ABSENCE * 10);
    assert_eq!(changelog.replay_into(&store), None);
    assert_eq!(keys_of(&store), ["a"]);
}

#[test]
fn a_first_restore_that_stalls_for_too_long_starts_again() {
    let (mut changelog, store) = (Changelog::new(1).with(&["a", "b"]), Arc::new(Disk::default()).store());
    let mut replay = Replay::start(0, store.clone(), DAWN).unwrap();
    let stalled = replay.advance(&mut changelog.link, &PROGRAM.layout.changelog, Some(6), DAWN).unwrap();
    assert!(matches!(stalled, Replayed::Blocked));
    changelog.log("a", None);
    changelog.pass(MAX_ABSENCE * 3);
    let now = changelog.link.broker.borrow().now;
    changelog.link.broker.borrow_mut().partition(&PROGRAM.layout.changelog, 0).compact(
        6,
        MAX_ABSENCE * 2,
        now,
    );

    assert!(finish(replay, 0, &mut changelog.link).unwrap().is_some(), "{:?} are kept", keys_of(&store));
    assert_eq!(changelog.replay_into(&store), None);
    assert_eq!(keys_of(&store), ["b"]);
}

#[test]
fn a_standby_leaves_no_stale_timer_rows() {
    let mut changelog = Changelog::new(1);
    let store = changelog.rebuilt();
    let (first, never) = (Timer { at: Timestamp::default(), key: String::new() }, DAWN + MAX_ABSENCE);
    for marks in [Some(due_in(1)), Some(due_in(2)), Some(Marks::default()), Some(due_in(3)), None] {
        changelog.log("a", marks.and_then(|marks| state(marks, "")));
        let now = changelog.link.broker.borrow().now;
        let mut round = Replay::start(0, store.clone(), now).unwrap();
        round.advance(&mut changelog.link, &PROGRAM.layout.changelog, None, now).unwrap();
        let expected = marks.and_then(|marks| marks.deadline).map(|at| Timer { at, key: "a".into() });
        assert_eq!(store.timers(0, &first, never, 10).unwrap().0, Vec::from_iter(expected));
    }
}

#[test]
fn a_comparison_reports_each_kind_of_difference() {
    let (mut changelog, queued) = (Changelog::new(1), Marks { queued: true, ..Marks::default() });
    ["changed", "lost", "same", "untimed"].iter().for_each(|key| changelog.log(key, state(due_in(1), "")));
    changelog.log("unqueued", state(queued, ""));
    let (kept, rebuilt) = (changelog.rebuilt(), changelog.rebuilt());
    let compare = || {
        let mut comparison = Comparison::default();
        comparison.compare(0, &kept, &rebuilt).unwrap();
        assert_eq!(comparison.states, 5);
        comparison.differences
    };
    assert!(compare().is_empty());

    let mut damage = Changes::new(0);
    damage.set_state(b"changed", state(due_in(1), "other").as_deref());
    damage.set_state(b"lost", None);
    damage.set_state(b"stray", state(due_in(1), "").as_deref());
    damage.set_marks(b"untimed", due_in(1), Marks::default());
    damage.set_marks(b"unqueued", queued, Marks::default());
    kept.write(damage).unwrap();
    let expected = [
        r#"task 0: "changed" differs"#,
        r#"task 0: "lost" is missing"#,
        r#"task 0: "unqueued" lacks an index row"#,
        r#"task 0: "untimed" lacks an index row"#,
        r#"task 0: "stray" is not in the changelog"#,
    ];
    assert_eq!(compare(), expected);
}

#[test]
fn a_takeover_reads_on_if_compaction_has_left_no_checkpoint_before_its_end() {
    let (mut changelog, store) = (Changelog::new(1).with(&["a", "b"]), Arc::new(Disk::default()).store());
    let (topic, end) = (&PROGRAM.layout.changelog, Some(2));
    changelog.link.broker.borrow_mut().partition(topic, 0).compact(4, MAX_ABSENCE, DAWN);
    let mut replay = Replay::start(0, store.clone(), DAWN).unwrap();
    assert!(matches!(replay.advance(&mut changelog.link, topic, end, DAWN).unwrap(), Replayed::Wholly));
    assert!(replay.checkpoint().is_some());
    assert_eq!(keys_of(&store), ["a", "b"]);
}
