//! What a running instance can be asked.

use super::{Processor, Settings};
use crate::board::Query;
use crate::kafka::Reader;
use crate::log::{Bound, Log};
use crate::program::Program;
use crate::store::Store;
use crate::{Error, Filter, Found, Group, Listed, Machine, Order, Sample, TaskPhase, TaskReport};
use sagastream_proto::Timestamp;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::spawn_blocking;

const PATIENCE: Duration = Duration::from_secs(5);

/// How many counts may scan at once. Each takes a core from the workers.
pub(super) const MAX_SCANS: usize = 2;

/// The task that holds a key is being restored, waits for Kafka, or runs on another instance.
#[derive(Debug, thiserror::Error)]
#[error(
    "task {task}, which holds this saga, is being restored, waits for Kafka, or runs on another instance"
)]
pub struct Unavailable {
    pub task: u32,
}

struct Loaded<M>(Arc<Program<M>>);

impl<M> Deref for Loaded<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.0.machine
    }
}

impl<M: Machine> Processor<M> {
    /// With every stored definition that the instance knows of.
    pub fn machine(&self) -> impl Deref<Target = M> + Send + Sync + use<M> {
        Loaded(Arc::clone(&self.instance.program.lock()))
    }

    pub fn settings(&self) -> &Settings {
        &self.instance.settings
    }

    pub fn task_count(&self) -> u32 {
        self.instance.layout.tasks
    }

    pub fn task_of(&self, key: &str) -> u32 {
        self.instance.layout.task_of(key)
    }

    /// Every task of the application, as this instance sees it.
    pub fn tasks(&self) -> Vec<TaskReport> {
        self.instance.board.reports()
    }

    /// What this instance has committed in the last hour, oldest first.
    pub fn trend(&self) -> Vec<Sample> {
        self.instance.metrics.trend.samples()
    }

    /// Runs `read` on a key's committed state, between two of its task's transactions.
    pub async fn read<T: Send + 'static>(
        &self,
        key: &str,
        read: impl FnOnce(&M, Option<&M::State>) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        let mut read = Some(read);
        let answer =
            self.watch(key, PATIENCE, move |machine, state| Some(read.take()?(machine, state))).await?;
        answer.ok_or(Unavailable { task: self.task_of(key) })
    }

    /// Runs `see` on a key's committed state, and again after each transaction that changes it, until it gives
    /// something. `None` if it has not within `patience`.
    pub async fn watch<T: Send + 'static>(
        &self,
        key: &str,
        patience: Duration,
        mut see: impl FnMut(&M, Option<&M::State>) -> Option<T> + Send + 'static,
    ) -> Result<Option<T>, Unavailable> {
        let (task, asker, (sender, receiver)) =
            (self.task_of(key), Arc::new(()), tokio::sync::oneshot::channel());
        let mut sender = Some(sender);
        let answer = Box::new(move |machine: &M, state: Option<&M::State>| {
            see(machine, state).map(|seen| sender.take().map(|sender| sender.send(seen))).is_some()
        });
        self.instance.board.ask(task, Query { key: key.to_owned(), answer, asker: Arc::downgrade(&asker) });
        tokio::time::timeout(patience, receiver).await.ok().transpose().map_err(|_| Unavailable { task })
    }

    /// How many keys each class has in the running tasks. It is about a second behind. A count that has to
    /// scan waits for its turn.
    pub async fn count(&self, filter: Filter) -> Result<Found<Group>, Error> {
        let turn = if filter.takes_whole_classes() {
            None
        } else {
            Arc::clone(&self.scans).acquire_owned().await.ok()
        };
        // Once the caller has gone no class matches, so the scan ends with the class that it is in.
        let (caller, classes) = (Arc::new(()), filter.classes);
        let waiting = Arc::downgrade(&caller);
        let classes = Box::new(move |class| waiting.strong_count() > 0 && classes(class));
        let count = move |filter: &Filter, store: &Store, tasks: &[u32]| {
            let _turn = turn;
            filter.count(store, tasks, M::is_over)
        };
        self.search(Filter { classes, ..filter }, count).await
    }

    /// The running tasks' first keys that come after a start and a key. It is about a second behind.
    pub async fn list(
        &self,
        filter: Filter,
        order: Order,
        after: Option<(Timestamp, String)>,
        limit: usize,
    ) -> Result<Found<Listed>, Error> {
        self.search(filter, move |filter, store, tasks| filter.list(store, tasks, order, after, limit)).await
    }

    async fn search<T: Send + 'static>(
        &self,
        filter: Filter,
        search: impl FnOnce(&Filter, &Store, &[u32]) -> Result<Vec<T>, Error> + Send + 'static,
    ) -> Result<Found<T>, Error> {
        let running = self.tasks().into_iter().filter(|report| report.phase == TaskPhase::Running);
        let is_wanted = |task: &u32| filter.tasks.as_ref().is_none_or(|tasks| tasks.contains(task));
        let tasks: Vec<u32> = running.map(|report| report.task).filter(is_wanted).collect();
        let store = self.instance.store.clone();
        let found = spawn_blocking(move || Ok(Found { items: search(&filter, &store, &tasks)?, tasks }));
        found.await.map_err(|_| Error::Panicked("search".into()))?
    }

    /// For each running task, how many offsets of its inputs it has yet to commit. One for which Kafka does not
    /// answer is left out.
    pub async fn lags(&self) -> Vec<(u32, i64)> {
        let tasks = self.instance.board.positions();
        let measure = move |reader: &mut Reader| {
            let inputs = tasks.iter().flat_map(|(_, inputs)| inputs);
            let partitions: Vec<_> = inputs.map(|input| (input.topic.as_str(), input.partition)).collect();
            let mut ends = reader.bounds(&partitions, Bound::End);
            let lags = tasks.iter().filter_map(|(task, inputs)| {
                let lags = ends
                    .drain(..inputs.len())
                    .zip(inputs)
                    .map(|(end, input)| Some((end.ok()? - input.offset).max(0)));
                Some((*task, lags.sum::<Option<i64>>()?))
            });
            Some(lags.collect())
        };
        self.ask_kafka(measure).await.unwrap_or_default()
    }

    /// The advertised address of the other instance that last ran a task. `None` if that was this one, if
    /// none has, or if Kafka does not answer.
    pub async fn owner_of(&self, task: u32) -> Option<String> {
        let topic = self.instance.layout.forwarded.clone();
        let owner = self.ask_kafka(move |reader| reader.last_owner(&topic, task.cast_signed()).ok()?).await;
        owner.filter(|owner| *owner != self.instance.settings.advertise)
    }

    async fn ask_kafka<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Reader) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        let finder = Arc::clone(&self.finder);
        spawn_blocking(move || ask(&mut *finder.try_lock_for(PATIENCE)?)).await.ok()?
    }
}
