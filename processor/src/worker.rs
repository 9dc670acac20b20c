//! The loop: take input, run the machine, commit one transaction, and only then touch the store.
//!
//! A transaction covers whichever tasks had work. So batches are small when the instance is idle and
//! grow under load, with no interval to tune.

use crate::board::{Board, Lease};
use crate::instance::Instance;
use crate::log::{Doubt, Producer};
use crate::outputs::Outputs;
use crate::producers::Producers;
use crate::{Error, Machine};
use sagastream_proto::Timestamp;
use sagastream_transport::telemetry::Span;
use std::time::Instant;

/// No further task joins a transaction of this size, so that it fits its timeout on a slow link too.
const MAX_TRANSACTION_BYTES: usize = 8 << 20;

pub(crate) fn run<M: Machine>(instance: &Instance<M>, producers: &Producers) -> Result<(), Error> {
    let Instance { board, metrics, .. } = instance;
    producers.connect_all(instance);
    let mut outputs = Outputs::default();

    while let Some(mut leases) = board.lease() {
        let now = Timestamp::now();
        step(&mut leases, now, &mut outputs)?;
        if outputs.is_empty() {
            finish(board, leases, &[], now)?;
            continue;
        }
        let Some(mut producer) = producers.take() else {
            board.discard(leases, now);
            break;
        };
        let began = Instant::now();
        match commit(board, &leases, &outputs, &mut producer) {
            Ok(checkpoints) => {
                producers.put_back(producer);
                metrics.committed(&outputs, began.elapsed());
                outputs.spans.drain(..).for_each(Span::end);
                finish(board, leases, &checkpoints, now)?;
            }
            Err(doubt) => {
                tracing::warn!(%doubt, tasks = leases.len(), "a transaction is in doubt; its tasks are restored");
                metrics.doubts.inc();
                board.discard(leases, Timestamp::now());
                producers.replace(instance, producer);
            }
        }
    }
    Ok(())
}

/// Answers the tasks' queries, and fills `outputs` with their next transaction.
pub(crate) fn step<M: Machine>(
    leases: &mut [Lease<M>],
    now: Timestamp,
    outputs: &mut Outputs,
) -> Result<(), Error> {
    outputs.clear();
    for Lease { task, inbox, queries, .. } in leases {
        for query in queries.drain(..) {
            task.answer(query)?;
        }
        if outputs.len_bytes() < MAX_TRANSACTION_BYTES {
            task.step(inbox, now, outputs)?;
        }
    }
    Ok(())
}

/// After a doubt, discard the leases and replace the producer.
pub(crate) fn commit<M: Machine>(
    board: &Board<M>,
    leases: &[Lease<M>],
    outputs: &Outputs,
    producer: &mut impl Producer,
) -> Result<Vec<(u32, i64)>, Doubt> {
    producer.commit(outputs, &|| board.generation_of(leases))
}

/// Lets the tasks store what has been committed, and gives them back.
pub(crate) fn finish<M: Machine>(
    board: &Board<M>,
    mut leases: Vec<Lease<M>>,
    checkpoints: &[(u32, i64)],
    now: Timestamp,
) -> Result<(), Error> {
    for Lease { task, .. } in &mut leases {
        let checkpoint = checkpoints.iter().find(|(number, _)| *number == task.number());
        task.committed(checkpoint.map(|&(_, offset)| offset), now)?;
    }
    board.give_back(leases, now);
    Ok(())
}
