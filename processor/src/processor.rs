//! Starting and stopping an instance.

mod questions;

pub use questions::Unavailable;

use crate::board::Board;
use crate::instance::Instance;
use crate::kafka::{Reader, Routes, fetcher, membership};
use crate::metrics::Metrics;
use crate::pace::{Pace, RESTORERS};
use crate::producers::Producers;
use crate::program::Program;
use crate::store::Store;
use crate::{Error, Machine, clock, restore, surveyor, worker};
use parking_lot::Mutex;
use sagastream_transport::KafkaSettings;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use tokio::sync::Semaphore;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Names the consumer group and the application's own topics.
    pub app: String,
    pub kafka: KafkaSettings,
    pub state_dir: PathBuf,
    /// Go on from what Kafka still has, where input is gone that was never read. Otherwise that is an error.
    pub accept_lost_input: bool,
    /// Run on topics that one broker's failure can take committed records from. Otherwise that is an error.
    pub accept_unsafe_replication: bool,
    /// Create the topics that are missing. Otherwise they are an error, which lists them.
    pub create_topics: bool,
    /// Follow the changelogs of the other instances' tasks, so as to take any of them over at once.
    pub standby: bool,
    /// Where the other instances reach this one's HTTP API, as a URL.
    pub advertise: String,
}

/// A running instance.
pub struct Processor<M: Machine> {
    instance: Arc<Instance<M>>,
    cluster_id: String,
    /// Asks who owns a task, and where its inputs end.
    finder: Arc<Mutex<Reader>>,
    /// Turns for the counts that scan the index.
    scans: Arc<Semaphore>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl<M: Machine> Processor<M> {
    /// Creates the missing topics, checks them all, joins the application's group and runs the tasks that it
    /// is given. Waits for as long as Kafka is away.
    pub async fn start(settings: Settings, machine: M) -> Result<Self, Error> {
        let store = Store::open(&settings.state_dir)?;
        let load = move || Program::start(&settings, &machine).map(|started| (started, settings, machine));
        let ((program, cluster_id), settings, machine) =
            tokio::task::spawn_blocking(load).await.map_err(|_| Error::Panicked("loader".into()))??;
        let layout = program.layout.clone();
        let pace = Pace::new(layout.tasks);
        let instance = Arc::new(Instance {
            id: store.instance_id()?,
            program: Mutex::new(Arc::new(program)),
            loading: Mutex::default(),
            routes: Routes::new(&settings.kafka),
            board: Arc::new(Board::new(layout.tasks, pace, settings.standby)),
            metrics: Metrics::new(&machine.counters()),
            layout,
            settings,
            machine,
            store,
        });
        let producers = Arc::new(Producers::new(&instance, pace.workers));
        let finder = Arc::new(Mutex::new(instance.reader()));
        let scans = Arc::new(Semaphore::new(questions::MAX_SCANS));
        let processor = Self { instance, cluster_id, finder, scans, threads: Mutex::default() };
        processor.instance.store.adopt(&processor.application(), processor.instance.layout.tasks)?;
        for number in 0..pace.workers {
            let producers = Arc::clone(&producers);
            processor.spawn(format!("worker-{number}"), move |instance| worker::run(instance, &producers))?;
        }
        for number in 0..RESTORERS {
            processor.spawn(format!("restorer-{number}"), restore::run)?;
        }
        processor.spawn("clock".into(), clock::run)?;
        processor.spawn("fetcher".into(), fetcher::run)?;
        processor.spawn("surveyor".into(), surveyor::run)?;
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

    /// The same for all the instances of one application, and for no others: its name and its cluster's id.
    pub fn application(&self) -> String {
        format!("{}@{}", self.instance.layout.app, self.cluster_id)
    }

    /// Whether the instance is in its group, and all the tasks that it owns run.
    pub fn is_ready(&self) -> bool {
        let census = self.instance.board.census();
        census.is_member && census.owned == census.running
    }

    /// The instance's metrics, in Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.instance.metrics.render(&self.instance.board.census())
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
        self.instance.board.take_failure().map_or_else(|| self.instance.store.sync(), Err)
    }
}

impl<M: Machine> Drop for Processor<M> {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
