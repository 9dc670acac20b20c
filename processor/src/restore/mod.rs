//! Following the changelogs of the tasks that do not run: to take one over, or as its standby.
//!
//! The work comes in turns of a chunk each, so a long restore holds up no other and can be given up at any
//! time, keeping what it has stored.

mod replay;
mod verify;

pub(crate) use replay::{Replay, Replayed};
pub use verify::{Comparison, verify};

use crate::board::{Board, Ticket};
use crate::changelog::{Checkpoint, Extent};
use crate::instance::Instance;
use crate::layout::Layout;
use crate::log::{Bound, Log};
use crate::program::Program;
use crate::store::Store;
use crate::task::Task;
use crate::{Error, Machine, surveyor};
use sagastream_proto::Timestamp;
use sagastream_transport::telemetry::with_causes;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

/// A standby is behind by up to this. Most sagas begin and end within one round, and so are written once.
pub(crate) const STANDBY_INTERVAL: Duration = Duration::from_secs(4);
const BLOCKED_PAUSE: Duration = Duration::from_millis(50);
const FAILED_PAUSE: Duration = Duration::from_millis(200);
const IDLE: Duration = Duration::from_millis(250);

/// How often to look again for an open transaction that is in the way.
const ABORT_INTERVAL: Duration = Duration::from_secs(1);

/// A starting instance does not wait for a changelog that has been out of reach for this long.
const WARM_UP_PATIENCE: Duration = Duration::from_secs(5);

/// One task's way to the end of its changelog.
pub(crate) struct Restore {
    pub ticket: Ticket,
    /// Whether the task is to run at the end. Otherwise this is one round of its standby.
    is_takeover: bool,
    replay: Option<Replay>,
    /// The changelog's high watermark, past which no former owner can commit.
    end_offset: Option<i64>,
    next_abort_at: Timestamp,
    /// Since when, and lastly why, Kafka has not answered.
    failure: Option<(Timestamp, Error)>,
}

/// How a turn ended.
pub(crate) enum Turn<M: Machine> {
    /// It goes on after a pause.
    Paused(Box<Restore>, Duration),
    /// The standby is up to date, and has its next round after a pause.
    CaughtUp(Duration),
    Ready(Box<Task<M>>),
}

/// What the restores of one instance need.
pub(crate) struct Site<'a, M: Machine, L> {
    pub board: &'a Board<M>,
    pub layout: &'a Layout,
    pub store: &'a Store,
    pub accept_lost_input: bool,
    pub program: LoadProgram<'a, M, L>,
}

/// Gives a program that knows every definition that has been stored so far.
type LoadProgram<'a, M, L> = &'a dyn Fn(&mut L) -> Result<Arc<Program<M>>, Error>;

pub(crate) fn run<M: Machine>(instance: &Instance<M>) -> Result<(), Error> {
    let Instance { board, layout, store, settings, metrics, .. } = instance;
    let program = |reader: &mut _| surveyor::current_program(instance, reader);
    let site =
        Site { board, layout, store, accept_lost_input: settings.accept_lost_input, program: &program };
    let mut reader = instance.reader();
    while board.wait_for_restores(IDLE) {
        metrics.restored.inc_by(site.serve(&mut reader, Timestamp::now())?);
    }
    Ok(())
}

impl<M: Machine, L: Log> Site<'_, M, L> {
    /// Gives the most urgent restore a turn, if one is due. Returns how many records it read.
    pub(crate) fn serve(&self, log: &mut L, now: Timestamp) -> Result<u64, Error> {
        let Some(mut restore) = self.board.take_restore(now) else { return Ok(0) };
        let (ticket, records_before) = (restore.ticket, restore.records());
        let turn = self.turn(&mut restore, log, now);
        let records = restore.records().saturating_sub(records_before);
        let since = restore.failure.take().map_or(now, |(since, _)| since);
        let turn = match turn {
            Ok(ControlFlow::Break(turn)) => turn,
            Ok(ControlFlow::Continue(pause)) => Turn::Paused(restore, pause),
            Err(error) => {
                restore.failure = Some((since, error.if_passing()?));
                Turn::Paused(restore, FAILED_PAUSE)
            }
        };
        self.board.end_turn(ticket, turn, now);
        Ok(records)
    }

    /// Gives the end of the restore, or else the pause before its next turn.
    fn turn(
        &self,
        restore: &mut Restore,
        log: &mut L,
        now: Timestamp,
    ) -> Result<ControlFlow<Turn<M>, Duration>, Error> {
        let (task, changelog) = (restore.ticket.task, self.layout.changelog.as_str());
        if restore.is_takeover && restore.end_offset.is_none() {
            self.abort_orphans(restore, log, now);
            // A former owner's transaction can still commit, if its offsets were accepted before the rebalance.
            // But it sent those only after its records were written, so this end covers them.
            restore.end_offset =
                log.bounds(&[(changelog, task.cast_signed())], Bound::End).pop().transpose()?;
        }
        let replay = match &mut restore.replay {
            Some(replay) => replay,
            none => none.insert(Replay::start(task, self.store.clone(), now)?),
        };
        Ok(match replay.advance(log, changelog, restore.end_offset, now)? {
            Replayed::Wholly if restore.is_takeover => {
                ControlFlow::Break(Turn::Ready(self.open(task, replay, log, now)?))
            }
            Replayed::Wholly => ControlFlow::Break(Turn::CaughtUp(STANDBY_INTERVAL)),
            Replayed::Partly => ControlFlow::Continue(Duration::ZERO),
            Replayed::Blocked => {
                self.abort_orphans(restore, log, now);
                ControlFlow::Continue(BLOCKED_PAUSE)
            }
            Replayed::Wiped(reason) => {
                tracing::warn!(task, "the local state is rebuilt: {reason}");
                restore.replay = None;
                ControlFlow::Continue(Duration::ZERO)
            }
        })
    }

    /// This only saves time: a replay waits for every transaction before its end in any case.
    fn abort_orphans(&self, restore: &mut Restore, log: &mut L, now: Timestamp) {
        if !restore.is_takeover || now < restore.next_abort_at {
            return;
        }
        restore.next_abort_at = now + ABORT_INTERVAL;
        let task = restore.ticket.task;
        match log.abort_others(&self.layout.changelog, task.cast_signed()) {
            Ok(0) => {}
            Ok(_) => tracing::info!(task, "aborted a transaction that the task's former owner left open"),
            Err(doubt) => tracing::debug!(task, %doubt, "cannot look for a former owner's transaction"),
        }
    }

    fn open(&self, task: u32, replay: &Replay, log: &mut L, now: Timestamp) -> Result<Box<Task<M>>, Error> {
        // An instance stores its definitions before it joins the group, so the former owner's are there.
        let program = (self.program)(log)?;
        let inputs: Vec<_> = program.inputs_of(task).collect();
        let held = log.bounds(&inputs, Bound::Beginning).into_iter().zip(log.bounds(&inputs, Bound::End));
        let extents = inputs.iter().zip(held).map(|(&(topic, partition), (start, end))| {
            Ok(Extent { topic: topic.to_owned(), partition, held: start?..end? })
        });
        let checkpoint = Checkpoint::resume(
            replay.checkpoint().cloned(),
            extents.collect::<Result<_, Error>>()?,
            |loss| {
                if !self.accept_lost_input {
                    return Err(loss);
                }
                tracing::warn!("going on, although {loss}");
                Ok(())
            },
        )?;
        Task::open(task, program, self.store.clone(), checkpoint, replay.next_offset(), now).map(Box::new)
    }
}

impl Restore {
    pub(crate) fn new(ticket: Ticket, is_takeover: bool) -> Box<Self> {
        let next_abort_at = Timestamp::default();
        Box::new(Self { ticket, is_takeover, replay: None, end_offset: None, next_abort_at, failure: None })
    }

    fn records(&self) -> u64 {
        self.replay.as_ref().map_or(0, |replay| replay.records)
    }

    pub(crate) fn records_left(&self) -> i64 {
        self.replay.as_ref().map_or(0, Replay::records_left)
    }

    /// Why it waits for Kafka, if it does.
    pub(crate) fn obstacle(&self) -> Option<String> {
        self.failure.as_ref().map(|(_, error)| with_causes(error))
    }

    pub(crate) fn is_stuck(&self, now: Timestamp) -> bool {
        self.failure.as_ref().is_some_and(|&(since, _)| now.since(since) >= WARM_UP_PATIENCE)
    }
}
