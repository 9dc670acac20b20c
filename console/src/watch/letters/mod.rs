//! The dead letters of the processor and of its participants. Everything about them is in Kafka, so every instance
//! gives the same answers.

mod desk;
mod index;
mod record;
mod routes;

pub(super) use record::Opened;
pub(super) use routes::router;

use super::cached::Cached;
use super::{Instance, letter_owners};
use desk::{Desk, Fault};
use index::Index;
use sagastream_processor::{Brokers, Line};
use sagastream_proto::topics;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;

/// How long one request may spend on letters that the index has not seen. The next goes on from there.
const CATCH_UP: Duration = Duration::from_secs(2);

/// How long a request waits for those before it.
const PATIENCE: Duration = Duration::from_secs(15);

/// For each owner, how many of its letters are open. `None` where that is not known.
type Open = Option<Vec<(String, Option<u64>)>>;

pub(super) struct Letters {
    processor: Instance,
    brokers: Brokers,
    index: Arc<Mutex<Index>>,
    open: Cached<Open>,
}

impl Letters {
    pub(super) fn new(processor: Instance, brokers: Brokers) -> Arc<Self> {
        Arc::new(Self { processor, brokers, index: Arc::default(), open: Cached::new() })
    }

    pub(super) async fn open(self: &Arc<Self>, patience: Duration) -> Open {
        let this = Arc::clone(self);
        let count = async move { this.at_desk(|desk| Ok(count_open(desk))).await.ok().flatten() };
        Open::clone(&*self.open.get(count, patience).await?)
    }

    /// Runs `work` on an index that is up to date. One runs at a time, so an instance handles no letter twice.
    async fn at_desk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Desk<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let turn = tokio::time::timeout(PATIENCE, Arc::clone(&self.index).lock_owned()).await;
        let (mut index, this) = (turn.map_err(|_| Fault::Behind)?, Arc::clone(self));
        let serve = move |line: &mut Line| {
            let (app, sagas) = (&this.processor.settings().app, this.processor.machine());
            let owners = letter_owners(&this.processor);
            let is_whole = index.refresh(line, &topics::handled(app), &owners, CATCH_UP)?;
            work(&mut Desk { line, index: &index, is_whole, app, sagas: &sagas, owners: &owners })
        };
        self.brokers.ask(serve).await
    }
}

fn count_open(desk: &Desk<'_>) -> Open {
    desk.is_whole.then(|| desk.owners.iter().map(|owner| (owner.clone(), desk.index.open(owner))).collect())
}
