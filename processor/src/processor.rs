//! Starting, asking and stopping an instance.

use crate::board::{Board, Query};
use crate::instance::Instance;
use crate::kafka::{Bounds, fetcher, membership, restorer};
use crate::layout::Layout;
use crate::metrics::Metrics;
use crate::pace::Pace;
use crate::producers::Producers;
use crate::program::Program;
use crate::store::Store;
use crate::{Error, Machine, clock, worker};
use parking_lot::Mutex;
use sagastream_transport::KafkaSettings;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

const QUERY_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Settings {
    /// Names the consumer group and the application's own topics.
    pub app: String,
    pub kafka: KafkaSettings,
    pub state_dir: PathBuf,
    /// Go on from what Kafka still has, where input is gone that was never read. Otherwise that is an error.
    pub accept_lost_input: bool,
}

/// A running instance.
pub struct Processor<M: Machine> {
    instance: Arc<Instance<M>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// The task that holds a key is being restored, waits for Kafka, or runs on another instance.
#[derive(Debug, thiserror::Error)]
#[error(
    "task {task}, which holds this saga, is being restored, waits for Kafka, or runs on another instance"
)]
pub struct Unavailable {
    pub task: u32,
}

impl<M: Machine> Processor<M> {
    /// Creates the missing topics, joins the application's group and runs the tasks that it is given.
    pub async fn start(settings: Settings, machine: M) -> Result<Self, Error> {
        let Settings { app, kafka, state_dir, accept_lost_input } = settings;
        let store = Store::open(&state_dir)?;
        let layout = Layout::ensure(&kafka, &app).await?;
        let loading = (kafka.clone(), layout.clone());
        let (program, machine) =
            tokio::task::spawn_blocking(move || (Program::load(&loading.0, loading.1, &machine), machine))
                .await
                .map_err(|_| Error::Panicked("loader".into()))?;
        let program = Mutex::new(Arc::new(program?));
        let pace = Pace::new(layout.tasks);
        let instance = Arc::new(Instance {
            id: store.instance_id()?,
            workers: pace.workers,
            bounds: Bounds::connect(&kafka)?,
            board: Arc::new(Board::new(layout.tasks, pace)),
            metrics: Metrics::new(&machine.counters()),
            layout,
            program,
            accept_lost_input,
            machine,
            kafka,
            store,
        });
        let processor = Self { instance, threads: Mutex::default() };
        let workers = processor.instance.workers;
        let producers = Arc::new(Producers::new(&processor.instance));
        for number in 0..workers {
            let producers = Arc::clone(&producers);
            processor.spawn(format!("worker-{number}"), move |instance| worker::run(instance, &producers))?;
        }
        processor.spawn("clock".into(), clock::run)?;
        processor.spawn("fetcher".into(), fetcher::run)?;
        processor.spawn("restorer".into(), restorer::run)?;
        processor.spawn("membership".into(), membership::run)?;
        Ok(processor)
    }

    /// A thread that fails or panics stops the whole instance.
    fn spawn(
        &self,
        name: String,
        run: impl FnOnce(&Instance<M>) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        let instance = Arc::clone(&self.instance);
        let thread = std::thread::Builder::new().name(name.clone()).spawn(move || {
            let ended =
                catch_unwind(AssertUnwindSafe(|| run(&instance))).unwrap_or(Err(Error::Panicked(name)));
            instance.board.stop(ended.err());
        })?;
        self.threads.lock().push(thread);
        Ok(())
    }

    /// Whether the instance is in its group, and all the tasks that it owns run.
    pub fn is_ready(&self) -> bool {
        self.instance.board.census().is_some_and(|(owned, running)| owned == running)
    }

    /// The instance's metrics, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        let (owned, running) = self.instance.board.census().unwrap_or_default();
        self.instance.metrics.render(owned, running)
    }

    /// Runs `read` on a key's committed state, between two of its task's transactions.
    pub async fn read<T: Send + 'static>(
        &self,
        key: &str,
        read: impl FnOnce(&M, Option<&M::State>) -> T + Send + 'static,
    ) -> Result<T, Unavailable> {
        let task = self.instance.layout.task_of(key);
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let answer =
            Box::new(move |machine: &M, state: Option<&M::State>| drop(sender.send(read(machine, state))));
        self.instance.board.ask(task, Query { key: key.to_owned(), answer });
        tokio::time::timeout(QUERY_PATIENCE, receiver)
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(Unavailable { task })
    }

    /// Resolves when the instance has failed or has been told to stop.
    pub async fn stopping(&self) {
        self.instance.board.stopping().await;
    }

    /// Lets the transactions under way end, leaves the group, and returns the error that had stopped the
    /// instance, if one had. Blocks.
    pub fn stop(&self) -> Result<(), Error> {
        self.instance.board.stop(None);
        for thread in self.threads.lock().drain(..) {
            // A panic was caught inside the thread, and is on the board.
            let _ = thread.join();
        }
        self.instance.board.take_failure().map_or(Ok(()), Err)
    }
}

impl<M: Machine> Drop for Processor<M> {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
