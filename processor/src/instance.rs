//! What all the threads of one instance share.

use crate::board::Board;
use crate::kafka::{Reader, Routes};
use crate::layout::Layout;
use crate::metrics::Metrics;
use crate::program::Program;
use crate::store::Store;
use crate::{Machine, Settings};
use parking_lot::Mutex;
use std::sync::Arc;

pub(crate) struct Instance<M: Machine> {
    /// Stays the same for as long as the state folder does.
    pub id: String,
    pub settings: Settings,
    /// With the instance's own definitions alone.
    pub machine: M,
    /// What a task is given when it is restored.
    pub program: Mutex<Arc<Program<M>>>,
    /// Held while the program is loaded anew, so that an older load cannot replace a newer one.
    pub loading: Mutex<()>,
    pub layout: Layout,
    pub store: Store,
    pub routes: Routes,
    pub board: Arc<Board<M>>,
    pub metrics: Metrics,
}

impl<M: Machine> Instance<M> {
    /// What its transactional ids begin with.
    pub(crate) fn producers_prefix(&self) -> String {
        format!("{}-{}-", self.layout.app, self.id)
    }

    pub(crate) fn reader(&self) -> Reader {
        Reader::new(&self.routes, &self.layout.app, self.producers_prefix())
    }
}
