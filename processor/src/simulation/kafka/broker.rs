//! The cluster: its topics, its transaction coordinator and its clock.

use super::group::Group;
use super::partition::{Partition, Record};
use crate::changelog::TOPIC_CONFIGS;
use crate::log::{Doubt, Generation};
use crate::simulation::{DAWN, Flaw, TASKS, chance};
use sagastream_proto::Timestamp;
use std::collections::BTreeMap;
use std::time::Duration;

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A topic comes to be when it is first named, with a partition for each task.
#[derive(Default)]
pub(crate) struct Broker {
    pub now: Timestamp,
    pub flaw: Option<Flaw>,
    pub group: Group,
    /// What transactions have committed since this was last emptied.
    pub committed: Vec<Committed>,
    /// How often each thing of note has happened.
    pub events: BTreeMap<&'static str, u64>,
    pub prints_events: bool,
    topics: Vec<String>,
    partitions: Vec<Partition>,
    producers: Vec<Producer>,
    /// Requests to commit that are still on their way, though their senders have given up.
    late_commits: Vec<Session>,
}

pub(crate) struct Committed {
    pub topic: String,
    pub partition: i32,
    pub record: Record,
}

/// One epoch of one transactional id.
#[derive(Clone, Copy)]
pub(super) struct Session {
    producer: usize,
    epoch: u32,
}

#[derive(Default)]
struct Producer {
    instance: String,
    number: usize,
    epoch: u32,
    ongoing: Option<Transaction>,
    /// The partitions that lack the last transaction's marker, and whether it committed.
    unmarked: Vec<(usize, bool)>,
}

struct Transaction {
    began_at: Timestamp,
    partitions: Vec<usize>,
    records: Vec<Committed>,
}

impl Broker {
    pub(crate) fn new(flaw: Option<Flaw>) -> Self {
        Self { now: DAWN, flaw, ..Self::default() }
    }

    pub(crate) fn note(&mut self, who: &str, event: &'static str) {
        if self.prints_events {
            println!("{:>12.3?} {who}: {event}", self.now.since(DAWN));
        }
        *self.events.entry(event).or_default() += 1;
    }

    pub(crate) fn partition(&mut self, topic: &str, partition: i32) -> &mut Partition {
        let index = self.index_of(topic, partition);
        &mut self.partitions[index]
    }

    /// Stays the same, and is quicker than a name.
    pub(super) fn index_of(&mut self, topic: &str, partition: i32) -> usize {
        let topic = self.topics.iter().position(|known| known == topic).unwrap_or_else(|| {
            self.topics.push(topic.to_owned());
            self.partitions.extend((0..TASKS).map(|_| Partition::default()));
            self.topics.len() - 1
        });
        topic * TASKS as usize + partition as usize
    }

    /// Fences the id's earlier producers, and aborts their transaction.
    pub(super) fn connect(&mut self, instance: &str, number: usize) -> Session {
        let known =
            self.producers.iter().position(|known| known.instance == instance && known.number == number);
        let producer = known.unwrap_or_else(|| {
            self.producers.push(Producer { instance: instance.to_owned(), number, ..Producer::default() });
            self.producers.len() - 1
        });
        self.fence(producer);
        Session { producer, epoch: self.producers[producer].epoch }
    }

    pub(super) fn begin(&mut self, session: Session, partitions: Vec<usize>) -> Result<(), Doubt> {
        self.write_markers_of(session.producer, 100);
        let began_at = self.now;
        self.current(session)?.ongoing = Some(Transaction { began_at, partitions, records: Vec::new() });
        Ok(())
    }

    pub(super) fn write(
        &mut self,
        session: Session,
        topic: &str,
        partition: i32,
        record: Record,
    ) -> Result<i64, Doubt> {
        let transaction = self.current(session)?.ongoing.as_mut().expect("a transaction has begun");
        transaction.records.push(Committed { topic: topic.to_owned(), partition, record: record.clone() });
        Ok(self.partition(topic, partition).append(Some(session.producer), record))
    }

    /// Whether the group takes the offsets. Nothing reads them back, so they are not kept.
    pub(super) fn send_offsets(&mut self, session: Session, generation: &Generation) -> Result<bool, Doubt> {
        self.current(session)?;
        Ok(self.flaw == Some(Flaw::NoFencing) || self.group.accepts(generation))
    }

    /// Decides the outcome. Readers see it only once the markers are written.
    pub(super) fn commit(&mut self, session: Session) -> Result<(), Doubt> {
        let instance = self.current(session)?.instance.clone();
        let records = self.end(session.producer, true);
        self.committed.extend(records);
        let is_member = self.group.has(&instance);
        self.note(&instance, if is_member { "commit" } else { "commit after eviction" });
        Ok(())
    }

    pub(super) fn commit_later(&mut self, session: Session) {
        self.late_commits.push(session);
    }

    pub(super) fn abort_others(&mut self, instance: &str, topic: &str, partition: i32) -> usize {
        let index = self.index_of(topic, partition);
        self.abort_if("aborted by another instance", |owner, transaction| {
            owner != instance && transaction.partitions.contains(&index)
        })
    }

    /// Moves the clock, which times transactions out.
    pub(crate) fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
        let now = self.now;
        self.abort_if("transaction timed out", |_, open| now.since(open.began_at) > TRANSACTION_TIMEOUT);
        if time > TRANSACTION_TIMEOUT {
            self.catch_up(100);
        }
    }

    /// Delivers this share of the late commits, and writes this share of the markers that are due.
    pub(crate) fn catch_up(&mut self, percent: u32) {
        for session in std::mem::take(&mut self.late_commits) {
            if !chance(percent) {
                self.late_commits.push(session);
            } else if self.commit(session).is_ok() {
                self.note("kafka", "commit after its sender gave up");
            }
        }
        (0..self.producers.len()).for_each(|producer| self.write_markers_of(producer, percent));
    }

    /// Compacts all of each partition, or only its older part.
    pub(crate) fn compact(&mut self, topic: &str) {
        let (_, millis) = TOPIC_CONFIGS.iter().find(|(name, _)| *name == "delete.retention.ms").unwrap();
        let retention = match self.flaw {
            Some(Flaw::TombstonesExpireAtOnce) => Duration::ZERO,
            _ => Duration::from_millis(millis.parse().unwrap()),
        };
        let now = self.now;
        for partition in 0..TASKS.cast_signed() {
            let partition = self.partition(topic, partition);
            if partition.compact(fastrand::i64(0..=partition.end * 4), retention, now) > 0 {
                self.note("kafka", "tombstones expired");
            }
        }
    }

    fn current(&mut self, Session { producer, epoch }: Session) -> Result<&mut Producer, Doubt> {
        let producer = &mut self.producers[producer];
        if producer.epoch == epoch { Ok(producer) } else { Err(Doubt::of("the producer is fenced")) }
    }

    fn abort_if(&mut self, event: &'static str, test: impl Fn(&str, &Transaction) -> bool) -> usize {
        let mut aborted = 0;
        for producer in 0..self.producers.len() {
            if let Producer { instance, ongoing: Some(transaction), .. } = &self.producers[producer]
                && test(instance, transaction)
            {
                self.note(&instance.clone(), event);
                self.fence(producer);
                aborted += 1;
            }
        }
        aborted
    }

    fn fence(&mut self, producer: usize) {
        self.producers[producer].epoch += 1;
        self.end(producer, false);
    }

    fn end(&mut self, producer: usize, commits: bool) -> Vec<Committed> {
        let producer = &mut self.producers[producer];
        let Some(Transaction { partitions, records, .. }) = producer.ongoing.take() else {
            return Vec::new();
        };
        producer.unmarked = partitions.into_iter().map(|partition| (partition, commits)).collect();
        records
    }

    fn write_markers_of(&mut self, producer: usize, percent: u32) {
        self.producers[producer].unmarked.retain(|&(partition, commits)| {
            let is_written = chance(percent);
            if is_written {
                self.partitions[partition].write_marker(producer, commits);
            }
            !is_written
        });
    }
}
