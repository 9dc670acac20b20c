//! An answer from Kafka that is kept for a moment, and sought again only when somebody asks.

use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

const FRESH: Duration = Duration::from_secs(2);

/// An answer that is dear to get stays fresh for this many times as long as it took, up to `LONGEST_FRESH`.
const REST: u32 = 10;
const LONGEST_FRESH: Duration = Duration::from_secs(20);

/// For this long after, it is still given at once while a new one is sought.
const GRACE: Duration = Duration::from_secs(4);

pub(super) struct Cached<T>(watch::Sender<State<T>>);

struct State<T> {
    /// With the end of its freshness.
    latest: Option<(Arc<T>, Instant)>,
    sought_since: Option<Instant>,
}

impl<T: Send + Sync + 'static> Cached<T> {
    pub(super) fn new() -> Self {
        Self(watch::Sender::new(State { latest: None, sought_since: None }))
    }

    /// Runs `seek` in the background, unless the answer is fresh or is being sought. `None` if there is no recent
    /// answer, and none comes before the search is `patience` old.
    pub(super) async fn get(
        &self,
        seek: impl Future<Output = T> + Send + 'static,
        patience: Duration,
    ) -> Option<Arc<T>> {
        let now = Instant::now();
        let is_first = self.0.send_if_modified(|state| {
            let is_stale = state.latest.as_ref().is_none_or(|(_, fresh_until)| *fresh_until <= now);
            is_stale && state.sought_since.is_none() && state.sought_since.replace(now).is_none()
        });
        if is_first {
            let shared = self.0.clone();
            tokio::spawn(async move {
                let answer = Arc::new(seek.await);
                let fresh_until = Instant::now() + (now.elapsed() * REST).clamp(FRESH, LONGEST_FRESH);
                shared.send_replace(State { latest: Some((answer, fresh_until)), sought_since: None });
            });
        }
        let recent = |state: &State<T>| {
            let latest = state.latest.as_ref().filter(|(_, fresh_until)| now < *fresh_until + GRACE);
            latest.map(|(answer, _)| Arc::clone(answer))
        };
        let (mut changes, since) = (self.0.subscribe(), self.0.borrow().sought_since.unwrap_or(now));
        let state = timeout_at(since + patience, changes.wait_for(|state| recent(state).is_some())).await;
        recent(&*state.ok()?.ok()?)
    }

    /// For an answer that is known to have changed.
    pub(super) fn forget(&self) {
        self.0.send_modify(|state| state.latest = None);
    }
}
