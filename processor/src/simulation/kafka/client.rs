//! An instance's side of the in-memory Kafka: the two seams, over a link that can fail.

use super::broker::{Broker, Session};
use super::partition::Record;
use crate::log::{Bound, Doubt, Generation, Log, Logged, Page, Producer, Reading};
use crate::outputs::{Output, Outputs};
use crate::simulation::{Flaw, TASKS, chance};
use bytes::Bytes;
use sagastream_proto::partition_for;
use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Link {
    pub broker: Rc<RefCell<Broker>>,
    pub instance: Rc<str>,
    /// The share of requests and answers that get lost.
    pub loss_percent: Rc<Cell<u32>>,
}

impl Link {
    pub(crate) fn new(broker: &Rc<RefCell<Broker>>, instance: &str) -> Self {
        Self { broker: Rc::clone(broker), instance: instance.into(), loss_percent: Rc::default() }
    }

    pub(crate) fn reach(&self) -> Result<RefMut<'_, Broker>, Doubt> {
        if chance(self.loss_percent.get()) {
            return Err(Doubt("the brokers are out of reach".into()));
        }
        Ok(self.broker.borrow_mut())
    }

    pub(crate) fn note(&self, event: &'static str) {
        self.broker.borrow_mut().note(&self.instance, event);
    }

    pub(crate) fn has(&self, flaw: Flaw) -> bool {
        self.broker.borrow().flaw == Some(flaw)
    }

    /// Shows `visit` some committed records from `offset` on. Returns where to read on, and the last stable
    /// offset, unless the partition has no such offset.
    pub(crate) fn fetch(
        &self,
        topic: &str,
        partition: i32,
        offset: i64,
        mut visit: impl FnMut(i64, &Record),
    ) -> Result<Option<(i64, i64)>, Doubt> {
        let mut broker = self.reach()?;
        let with_aborted = matches!(broker.flaw, Some(Flaw::AbortedRecordsAreRead));
        let partition = broker.partition(topic, partition);
        if offset < partition.start || offset > partition.end {
            return Ok(None);
        } else if offset >= partition.stable_end {
            return Ok(Some((offset, partition.stable_end)));
        }
        let next_offset = partition.stable_end.min(offset + fastrand::i64(1..16));
        partition.read(offset, next_offset, with_aborted).for_each(|(offset, record)| visit(offset, record));
        Ok(Some((next_offset, partition.stable_end)))
    }
}

impl Log for Link {
    fn bounds(&mut self, partitions: &[(&str, i32)], bound: Bound) -> Vec<Result<i64, Doubt>> {
        let mut broker = self.reach();
        let ask = |&(topic, partition)| {
            let broker = broker.as_mut().map_err(|doubt| doubt.clone())?;
            let flaw = broker.flaw;
            let partition = broker.partition(topic, partition);
            Ok(match (bound, flaw) {
                (Bound::Beginning, _) => partition.start,
                (Bound::End, Some(Flaw::EndBeforeOpenTransactions)) => partition.stable_end,
                (Bound::End, _) => partition.end,
            })
        };
        partitions.iter().map(ask).collect()
    }

    fn read(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
        visit: Reading<'_>,
    ) -> Result<Option<Page>, Doubt> {
        let fetched = self.fetch(topic, partition, offset, |offset, record| {
            visit(Logged {
                offset,
                at: Default::default(),
                key: &record.key,
                value: record.value.as_deref(),
                headers: &[],
            });
        })?;
        Ok(fetched.map(|(next_offset, stable_end)| Page { next_offset, stable_end }))
    }

    fn abort_others(&mut self, topic: &str, partition: i32) -> Result<usize, Doubt> {
        // It asks every broker, so it fails more often than the rest.
        if chance(self.loss_percent.get() * 10) {
            return Err(Doubt("a coordinator is out of reach".into()));
        }
        Ok(self.reach()?.abort_others(&self.instance, topic, partition))
    }
}

/// A producer whose commit can be taken a request at a time, so that anything may happen in between.
pub(crate) struct Transactions {
    link: Link,
    session: Session,
    phase: Phase,
    checkpoints: Vec<(u32, i64)>,
}

enum Phase {
    Idle,
    /// This many records have been written.
    Writing(usize),
    Written,
    /// The offsets are on their way, with this generation.
    Offering(Arc<Generation>),
    Accepted,
    /// The answer is on its way.
    Ended,
}

impl Transactions {
    pub(crate) fn connect(link: &Link, number: usize) -> Result<Self, Doubt> {
        let session = link.reach()?.connect(&link.instance, number);
        Ok(Self { link: link.clone(), session, phase: Phase::Idle, checkpoints: Vec::new() })
    }

    /// Takes [`Producer::commit`] one phase on. Gives its result after the last.
    pub(crate) fn advance(
        &mut self,
        outputs: &Outputs,
        generation: &dyn Fn() -> Option<Arc<Generation>>,
    ) -> Result<Option<Vec<(u32, i64)>>, Doubt> {
        let Self { link, session, .. } = &*self;
        self.phase = match &self.phase {
            Phase::Idle => self.begin(outputs)?,
            &Phase::Writing(written) => self.write(outputs, written)?,
            // Kafka's clients send no request for no offsets, and then nothing checks the generation.
            Phase::Written if outputs.offsets.is_empty() => Phase::Accepted,
            Phase::Written => Phase::Offering(generation().ok_or_else(|| Doubt::of("a task has gone"))?),
            Phase::Offering(generation) if link.reach()?.send_offsets(*session, generation)? => {
                Phase::Accepted
            }
            Phase::Offering(_) => {
                link.note("offsets refused");
                if chance(30) {
                    return Err(Doubt::of("the group refused the offsets"));
                }
                Phase::Written
            }
            Phase::Accepted => {
                let lost = |_: &Doubt| {
                    if chance(50) {
                        link.broker.borrow_mut().commit_later(*session);
                    }
                };
                link.reach().inspect_err(lost)?.commit(*session)?;
                Phase::Ended
            }
            Phase::Ended => {
                link.reach().inspect_err(|_| link.note("a commit's answer is lost"))?;
                self.phase = Phase::Idle;
                return Ok(Some(std::mem::take(&mut self.checkpoints)));
            }
        };
        Ok(None)
    }

    fn begin(&self, outputs: &Outputs) -> Result<Phase, Doubt> {
        let (mut broker, mut partitions) = (self.link.reach()?, Vec::new());
        for output in outputs.records() {
            let index = broker.index_of(&outputs.topics()[output.topic], partition_of(&output));
            if !partitions.contains(&index) {
                partitions.push(index);
            }
        }
        broker.begin(self.session, partitions).map(|()| Phase::Writing(0))
    }

    fn write(&mut self, outputs: &Outputs, written: usize) -> Result<Phase, Doubt> {
        let mut broker = self.link.reach()?;
        for (index, output) in outputs.records().enumerate().skip(written) {
            if index > written && chance(5) {
                return Ok(Phase::Writing(index));
            }
            let record = Record {
                key: Bytes::copy_from_slice(output.key),
                value: output.value.map(Bytes::copy_from_slice),
                written_at: output.address.written_at.unwrap_or(broker.now),
                origin: output.address.origin.clone(),
            };
            let partition = partition_of(&output);
            let offset = broker.write(self.session, &outputs.topics()[output.topic], partition, record)?;
            if output.address.is_checkpoint {
                self.checkpoints.push((partition.cast_unsigned(), offset));
            }
        }
        Ok(Phase::Written)
    }
}

fn partition_of(output: &Output<'_>) -> i32 {
    output.address.partition.unwrap_or_else(|| partition_for(output.key, TASKS).cast_signed())
}

impl Producer for Transactions {
    fn commit(
        &mut self,
        outputs: &Outputs,
        generation: &dyn Fn() -> Option<Arc<Generation>>,
    ) -> Result<Vec<(u32, i64)>, Doubt> {
        loop {
            if let Some(checkpoints) = self.advance(outputs, generation)? {
                return Ok(checkpoints);
            }
        }
    }
}
