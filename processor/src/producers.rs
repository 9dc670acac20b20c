//! The transactional producers, which the workers use in turn.

use crate::Machine;
use crate::instance::Instance;
use crate::kafka::Transactions;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::time::Duration;

/// A producer that begins a transaction while its last one's markers are being written must wait.
/// With these spares, each rests for two transactions in between.
const SPARES: usize = 2;

pub(crate) struct Producers {
    /// The transactional ids that have no producer yet.
    unconnected: Mutex<Vec<String>>,
    /// Longest at rest first.
    resting: Mutex<VecDeque<Transactions>>,
}

impl Producers {
    pub(crate) fn new<M: Machine>(instance: &Instance<M>, workers: usize) -> Self {
        let id = |number| format!("{}{number}", instance.producers_prefix());
        Self { unconnected: Mutex::new((0..workers + SPARES).map(id).collect()), resting: Mutex::default() }
    }

    /// Each worker calls this before its first lease, and so they connect the producers between them.
    pub(crate) fn connect_all<M: Machine>(&self, instance: &Instance<M>) {
        while let Some(id) = { self.unconnected.lock().pop() } {
            self.connect(instance, &id);
        }
    }

    /// The producer that has rested longest. There are more producers than workers, so `None` means that
    /// the instance is stopping.
    pub(crate) fn take(&self) -> Option<Transactions> {
        self.resting.lock().pop_front()
    }

    pub(crate) fn put_back(&self, producer: Transactions) {
        self.resting.lock().push_back(producer);
    }

    /// Puts a new producer in the place of an old one, which ends any transaction that it left open.
    pub(crate) fn replace<M: Machine>(&self, instance: &Instance<M>, producer: Transactions) {
        self.connect(instance, producer.id());
    }

    /// Tries until it has connected, or the instance stops.
    fn connect<M: Machine>(&self, instance: &Instance<M>, id: &str) {
        let mut told = false;
        loop {
            match Transactions::connect(
                &instance.routes,
                id,
                &instance.layout.app,
                &instance.settings.advertise,
            ) {
                Ok(producer) => return self.put_back(producer),
                Err(error) if !std::mem::replace(&mut told, true) => {
                    tracing::warn!(%error, "waiting for Kafka")
                }
                Err(_) => {}
            }
            if !instance.board.rest(Duration::from_millis(200)) {
                return;
            }
        }
    }
}
