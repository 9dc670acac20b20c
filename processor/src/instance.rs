//! What all the threads of one instance share.

use crate::Machine;
use crate::board::Board;
use crate::kafka::Bounds;
use crate::layout::Layout;
use crate::metrics::Metrics;
use crate::program::Program;
use crate::store::Store;
use parking_lot::Mutex;
use sagastream_transport::KafkaSettings;
use std::sync::Arc;

pub(crate) struct Instance<M: Machine> {
    /// Stays the same for as long as the state folder does.
    pub id: String,
    pub workers: usize,
    /// With the instance's own definitions alone.
    pub machine: M,
    /// What a task is given when it is restored.
    pub program: Mutex<Arc<Program<M>>>,
    pub accept_lost_input: bool,
    pub kafka: KafkaSettings,
    pub layout: Layout,
    pub store: Store,
    pub bounds: Bounds,
    pub board: Arc<Board<M>>,
    pub metrics: Metrics,
}
