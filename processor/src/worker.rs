//! The loop: take input, run the machine, commit one transaction, and only then touch the store.
//!
//! Each worker has its own transaction in flight, over whichever tasks had work. So batches are small
//! when the instance is idle and grow under load, with no interval to tune.

use crate::board::Lease;
use crate::instance::Instance;
use crate::kafka::Transactions;
use crate::outputs::Outputs;
use crate::{Error, Machine};
use sagastream_proto::Timestamp;
use std::time::{Duration, Instant};

/// A producer that begins a transaction while its last one's markers are being written is told to
/// wait 20 ms, so a worker takes turns with several.
const PRODUCERS: usize = 2;

pub(crate) fn run<M: Machine>(instance: &Instance<M>, worker: usize) -> Result<(), Error> {
    let Instance { board, metrics, .. } = instance;
    let mut producers = Vec::new();
    for turn in 0..PRODUCERS {
        let Some(producer) = connect(instance, worker, turn) else { return Ok(()) };
        producers.push(producer);
    }
    let (mut outputs, mut turn) = (Outputs::default(), 0);

    while let Some((mut leases, generation)) = board.lease(instance.workers) {
        outputs.clear();
        let now = Timestamp::now();
        for Lease { task, inbox, queries, .. } in &mut leases {
            for query in queries.drain(..) {
                (query.answer)(&instance.machine, task.state(&query.key)?);
            }
            task.step(&instance.machine, inbox, now, &mut outputs)?;
        }

        let mut checkpoints = Vec::new();
        if !outputs.is_empty() {
            turn = (turn + 1) % PRODUCERS;
            let began = Instant::now();
            match producers[turn].commit(&outputs, &generation) {
                Ok(offsets) => checkpoints = offsets,
                Err(doubt) => {
                    tracing::warn!(%doubt, tasks = leases.len(), "a transaction is in doubt; its tasks are restored");
                    metrics.doubts.inc();
                    board.discard(leases);
                    let Some(producer) = connect(instance, worker, turn) else { return Ok(()) };
                    producers[turn] = producer;
                    continue;
                }
            }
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

/// A new producer, which ends whatever the last one under its id left open. `None` means stop.
fn connect<M: Machine>(instance: &Instance<M>, worker: usize, turn: usize) -> Option<Transactions> {
    let id = format!("{}-{}-{worker}-{turn}", instance.layout.app, instance.id);
    let mut told = false;
    loop {
        match Transactions::connect(&instance.kafka, &id, instance.layout.written()) {
            Ok(producer) => return Some(producer),
            Err(error) if !std::mem::replace(&mut told, true) => tracing::warn!(%error, "waiting for Kafka"),
            Err(_) => {}
        }
        if !instance.board.rest(Duration::from_millis(200)) {
            return None;
        }
    }
}
