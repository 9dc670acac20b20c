//! Catching one Kafka request, or its response, on its way.

use crate::PATIENCE;
use anyhow::{Context, Result};
use std::sync::Mutex;
use tokio::sync::{oneshot, watch};

/// One message that a [`Proxy`](crate::Proxy) is to hold. What follows it on its connection waits
/// behind it.
///
/// Dropping this loses the message and cuts its connection, as nothing else keeps a stream in order. If
/// nothing has been caught yet, nothing will be.
#[derive(Debug)]
#[must_use = "dropping a hold calls it off"]
pub struct Hold {
    caught: watch::Receiver<bool>,
    release: oneshot::Sender<()>,
}

impl Hold {
    /// Waits until the proxy has the message, for at most [`PATIENCE`].
    pub async fn caught(&mut self) -> Result<()> {
        let caught = tokio::time::timeout(PATIENCE, self.caught.wait_for(|caught| *caught)).await;
        let caught = caught.context("gave up waiting for the message to hold")?;
        caught.map(drop).context("the connection ended before the response came")
    }

    /// Lets the message go on. A request reaches the broker even if its client has gone.
    pub fn release(self) {
        // With no receiver the connection has been cut.
        let _ = self.release.send(());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Request,
    Response,
}

/// The proxy's end of a [`Hold`].
#[derive(Debug)]
pub(super) struct Trap {
    pub(super) side: Side,
    api_key: i16,
    needle: Vec<u8>,
    caught: watch::Sender<bool>,
    release: oneshot::Receiver<()>,
}

impl Trap {
    /// Waits for the hold to end, and says whether the message goes on.
    pub(super) async fn spring(self) -> bool {
        let called_off = self.caught.send(true).is_err();
        called_off || self.release.await.is_ok()
    }

    /// After its length, a request begins with its API key.
    fn matches(&self, request: &[u8]) -> bool {
        request.get(4..6) == Some(&self.api_key.to_be_bytes())
            && (self.needle.is_empty() || request.windows(self.needle.len()).any(|it| it == self.needle))
    }
}

/// The traps that have not met their request yet, oldest first.
#[derive(Debug, Default)]
pub(super) struct Traps(Mutex<Vec<Trap>>);

impl Traps {
    pub(super) fn set(&self, side: Side, api_key: i16, needle: &str) -> Hold {
        let (caught, release) = (watch::channel(false), oneshot::channel());
        let trap = Trap { side, api_key, needle: needle.into(), caught: caught.0, release: release.1 };
        self.0.lock().expect("no holder panics").push(trap);
        Hold { caught: caught.1, release: release.0 }
    }

    pub(super) fn take_for(&self, request: &[u8]) -> Option<Trap> {
        let mut traps = self.0.lock().expect("no holder panics");
        traps.retain(|trap| !trap.caught.is_closed());
        traps.extract_if(.., |trap| trap.matches(request)).next()
    }
}
