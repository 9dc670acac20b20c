//! Takes over tasks: waits out their last owner, replays their changelogs, and sets them running.

use super::partition_list;
use super::survey::{Survey, current_program, survey};
use crate::board::Ticket;
use crate::changelog::{Checkpoint, Extent};
use crate::instance::Instance;
use crate::program::Program;
use crate::replay::{Replay, Replayed};
use crate::task::Task;
use crate::{Error, Machine};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset};
use sagastream_proto::Timestamp;
use sagastream_transport::Quiet;
use sagastream_transport::telemetry::with_causes;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(10);
const MAX_ROUND_RECORDS: u64 = 20_000;
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

/// One task that is being restored.
struct Restore<M> {
    ticket: Ticket,
    replay: Replay,
    /// The changelog's high watermark, past which no former owner can commit.
    end_offset: i64,
    next_offset: i64,
    program: Arc<Program<M>>,
    inputs: Vec<Extent>,
}

struct Restorer<'a, M: Machine> {
    instance: &'a Instance<M>,
    consumer: BaseConsumer<Quiet>,
    /// By changelog partition.
    restores: BTreeMap<i32, Restore<M>>,
}

pub(crate) fn run<M: Machine>(instance: &Instance<M>) -> Result<(), Error> {
    let consumer = instance
        .kafka
        .consumer(&instance.layout.app)
        .set("fetch.wait.max.ms", "20")
        .create_with_context(Quiet)?;
    let mut restorer = Restorer { instance, consumer, restores: BTreeMap::new() };
    let mut reported_at = Instant::now();
    loop {
        let tickets = instance.board.take_closed();
        let waiting = if tickets.is_empty() { None } else { restorer.begin(&tickets)? };
        restorer.read()?;
        restorer.finish()?;

        let idle = restorer.restores.is_empty();
        if reported_at.elapsed() >= REPORT_INTERVAL {
            reported_at = Instant::now();
            restorer.report(waiting);
            // A newer instance's participants may answer on the partitions of any task.
            current_program(instance).map(drop).or_else(|error| error.if_passing().map(drop))?;
        }
        if !instance.board.rest(if idle { Duration::from_millis(100) } else { Duration::ZERO }) {
            return Ok(());
        }
    }
}

impl<M: Machine> Restorer<'_, M> {
    /// Starts to restore the tasks, or hands them back and returns why they must wait.
    fn begin(&mut self, tickets: &[Ticket]) -> Result<Option<Error>, Error> {
        let Instance { board, layout, store, .. } = self.instance;
        let (program, surveyed) = match survey(self.instance, tickets) {
            Ok(surveyed) => surveyed,
            Err(error) => {
                tickets.iter().for_each(|&ticket| board.restored(ticket, None));
                return error.if_passing().map(Some);
            }
        };
        for (&ticket, Survey { changelog_end: end_offset, inputs }) in tickets.iter().zip(surveyed) {
            let replay = Replay::start(ticket.task, store.clone(), Timestamp::now())?;
            let (partition, next_offset) = (ticket.task.cast_signed(), replay.first_offset());
            let from = partition_list([(layout.changelog.as_str(), partition, Offset::Offset(next_offset))])?;
            self.consumer.incremental_assign(&from)?;
            let program = Arc::clone(&program);
            self.restores
                .insert(partition, Restore { ticket, replay, end_offset, next_offset, program, inputs });
        }
        Ok(None)
    }

    fn read(&mut self) -> Result<(), Error> {
        let (now, mut records) = (Timestamp::now(), 0);
        let mut wait = if self.restores.is_empty() { Duration::ZERO } else { POLL };
        while records < MAX_ROUND_RECORDS
            && let Some(polled) = self.consumer.poll(std::mem::take(&mut wait))
        {
            // The client has logged an error, and tries again by itself.
            let Ok(message) = polled else { continue };
            records += 1;
            // Anything past the end is from a later owner, and its positions would seem to be past the inputs'.
            if let Some(restore) = self.restores.get_mut(&message.partition())
                && message.offset() < restore.end_offset
            {
                restore.replay.apply(
                    message.offset(),
                    message.key().unwrap_or_default(),
                    message.payload(),
                    now,
                )?;
            }
        }
        self.instance.metrics.restored.inc_by(records);
        if self.restores.is_empty() {
            return Ok(());
        }
        // A changelog ends in a marker, which moves the position but is no record.
        for position in self.consumer.position()?.elements() {
            if let (Some(restore), Offset::Offset(offset)) =
                (self.restores.get_mut(&position.partition()), position.offset())
            {
                restore.next_offset = offset;
            }
        }
        Ok(())
    }

    /// Hands back the tasks that are restored, or that the instance has lost meanwhile.
    fn finish(&mut self) -> Result<(), Error> {
        let Instance { board, layout, store, .. } = self.instance;
        let on_loss = |loss: Error| {
            if !self.instance.accept_lost_input {
                return Err(loss);
            }
            tracing::warn!("going on, although {loss}");
            Ok(())
        };
        let is_over = |_: &i32, restore: &mut Restore<M>| {
            restore.next_offset >= restore.end_offset
                || restore.replay.is_futile()
                || !board.is_current(restore.ticket)
        };
        for (partition, Restore { ticket, replay, program, inputs, .. }) in
            self.restores.extract_if(.., is_over)
        {
            self.consumer.incremental_unassign(&partition_list([(
                layout.changelog.as_str(),
                partition,
                Offset::Invalid,
            )])?)?;
            let now = Timestamp::now();
            let task = match board.is_current(ticket).then(|| replay.finish(now)).transpose()? {
                Some(Replayed::Whole(last)) => {
                    let checkpoint = Checkpoint::resume(last.clone(), inputs, on_loss)?;
                    let is_logged = last.as_ref() == Some(&checkpoint);
                    Some(Task::open(ticket.task, program, store.clone(), checkpoint, is_logged, now)?)
                }
                Some(Replayed::Wiped(reason)) => {
                    tracing::warn!(task = ticket.task, "the local state is rebuilt: {reason}");
                    None
                }
                None => None,
            };
            board.restored(ticket, task);
        }
        Ok(())
    }

    fn report(&self, waiting: Option<Error>) {
        if let Some(error) = waiting {
            tracing::warn!(error = with_causes(&error), "tasks wait for Kafka");
        }
        if !self.restores.is_empty() {
            let records_left: i64 =
                self.restores.values().map(|restore| restore.end_offset - restore.next_offset).sum();
            tracing::info!(
                tasks = self.restores.len(),
                records_left,
                "restoring; an open transaction in the changelog is waited out"
            );
        }
    }
}
