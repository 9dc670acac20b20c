//! Closing a client without waiting for it.

use std::ops::Deref;

/// A Kafka client that is closed on a thread of its own when this is dropped. Closing takes a tenth of a second
/// at best, and has no time limit.
pub struct ClosedAside<C: Send + 'static>(Option<C>);

impl<C: Send + 'static> ClosedAside<C> {
    pub fn new(client: C) -> Self {
        Self(Some(client))
    }
}

impl<C: Send + 'static> Deref for ClosedAside<C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.0.as_ref().expect("it is taken only by the drop")
    }
}

impl<C: Send + 'static> Drop for ClosedAside<C> {
    fn drop(&mut self) {
        let client = self.0.take();
        // With no thread to be had, it is closed here.
        let _ = std::thread::Builder::new().name("closing".into()).spawn(move || drop(client));
    }
}
