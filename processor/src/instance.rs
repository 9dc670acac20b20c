//! What all the threads of one instance share.

use crate::Machine;
use crate::board::Board;
use crate::kafka::Bounds;
use crate::layout::Layout;
use crate::metrics::Metrics;
use crate::store::Store;
use sagastream_transport::KafkaSettings;
use std::sync::Arc;

pub(crate) struct Instance<M: Machine> {
    /// Stays the same for as long as the state folder does.
    pub id: String,
    pub workers: usize,
    pub machine: M,
    pub kafka: KafkaSettings,
    pub layout: Arc<Layout>,
    pub store: Store,
    pub bounds: Bounds,
    pub board: Arc<Board<M>>,
    pub metrics: Metrics,
}
