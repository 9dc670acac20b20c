//! The loop: take input, run the machine, commit one transaction, and only then touch the store.
//!
//! A transaction covers whichever tasks had work. So batches are small when the instance is idle and
//! grow under load, with no interval to tune.

use crate::board::Lease;
use crate::instance::Instance;
use crate::outputs::Outputs;
use crate::producers::Producers;
use crate::{Error, Machine};
use sagastream_proto::Timestamp;
use std::time::Instant;

/// No further task joins a transaction of this size, so that it fits its timeout on a slow link too.
const MAX_TRANSACTION_BYTES: usize = 8 << 20;

pub(crate) fn run<M: Machine>(instance: &Instance<M>, producers: &Producers) -> Result<(), Error> {
    let Instance { board, metrics, .. } = instance;
    producers.connect_all(instance);
    let mut outputs = Outputs::default();

    while let Some(mut leases) = board.lease() {
        outputs.clear();
        let now = Timestamp::now();
        for Lease { task, inbox, queries, .. } in &mut leases {
            for query in queries.drain(..) {
                task.answer(query)?;
            }
            if outputs.len_bytes() < MAX_TRANSACTION_BYTES {
                task.step(inbox, now, &mut outputs)?;
            }
        }

        let mut checkpoints = Vec::new();
        if !outputs.is_empty() {
            let Some(mut producer) = producers.take() else {
                board.discard(leases);
                break;
            };
            let began = Instant::now();
            match producer.commit(&outputs, || board.generation_of(&leases)) {
                Ok(offsets) => checkpoints = offsets,
                Err(doubt) => {
                    tracing::warn!(%doubt, tasks = leases.len(), "a transaction is in doubt; its tasks are restored");
                    metrics.doubts.inc();
                    board.discard(leases);
                    producers.replace(instance, producer);
                    continue;
                }
            }
            producers.put_back(producer);
            metrics.committed(&outputs, began.elapsed());
        }

        for Lease { task, .. } in &mut leases {
            let checkpoint = checkpoints.iter().find(|(number, _)| *number == task.number());
            task.committed(checkpoint.map(|&(_, offset)| offset), now)?;
        }
        board.give_back(leases);
    }
    Ok(())
}
