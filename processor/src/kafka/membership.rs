//! Membership of the application's consumer group, which decides who owns each task.
//!
//! No assignor both keeps topics' partitions together and moves them one by one. So the group shares
//! out one topic, whose partitions stand for the tasks, and this consumer reads nothing.

use crate::board::Board;
use crate::instance::Instance;
use crate::log::Generation;
use crate::{Error, Machine};
use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use std::sync::Arc;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(100);
const WARM_UP_POLL: Duration = Duration::from_millis(10);

/// An instance can be replaced by itself, when a broker thaws and serves a join that was given up long ago. If
/// it happens more often than this, a second process has the same id.
const MAX_REPLACEMENTS: usize = 3;
const REPLACEMENT_MEMORY: Duration = Duration::from_secs(30);

struct Member<M: Machine>(Arc<Board<M>>);

impl<M: Machine> ClientContext for Member<M> {
    fn error(&self, error: KafkaError, reason: &str) {
        sagastream_transport::log_client_error(&error, reason);
    }
}

impl<M: Machine> ConsumerContext for Member<M> {
    // Until this returns the client cannot rejoin, so the generation is that of this very assignment.
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let (partitions, owned) = match rebalance {
            Rebalance::Assign(partitions) => (partitions, true),
            Rebalance::Revoke(partitions) => (partitions, false),
            Rebalance::Error(_) => return self.0.rebalance(None, &[], false),
        };
        let tasks: Vec<u32> =
            partitions.elements().iter().map(|entry| entry.partition().cast_unsigned()).collect();
        if !tasks.is_empty() {
            tracing::info!(?tasks, "tasks {}", if owned { "assigned" } else { "revoked" });
        }
        // A task that is revoked, and not lost, goes to another instance only once this one has rejoined.
        if !owned && !consumer.assignment_lost() {
            self.0.wind_down(Generation::of(consumer), &tasks);
        }
        self.0.rebalance(Generation::of(consumer), &tasks, owned);
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(partitions) = rebalance {
            // If this fails, records are fetched for nothing.
            let _ = consumer.pause(partitions);
        }
    }
}

pub(crate) fn run<M: Machine>(instance: &Instance<M>) -> Result<(), Error> {
    // The other instances keep their tasks until this one can run them at once.
    while !instance.board.is_warm() {
        if !instance.board.rest(WARM_UP_POLL) {
            return Ok(());
        }
    }
    let mut replacements: Vec<Instant> = Vec::new();
    loop {
        match take_part(instance) {
            Err(Error::Replaced) => replacements.push(Instant::now()),
            ended => break ended?,
        }
        replacements.retain(|at| at.elapsed() < REPLACEMENT_MEMORY);
        if replacements.len() > MAX_REPLACEMENTS {
            return Err(Error::Replaced);
        }
        tracing::warn!("the group has given this instance's place to another; it joins again");
    }

    // A static member that only closes keeps its tasks from the others until its session ends. The client's
    // own way to leave is lost if the group is rebalancing.
    let mut reader = instance.reader();
    // The second try asks another broker where the coordinator is.
    if let Err(doubt) = reader.dismiss(&instance.id).or_else(|_| reader.dismiss(&instance.id)) {
        tracing::warn!(%doubt, "cannot leave the group, so its tasks move only when the session ends");
    }
    Ok(())
}

/// Stays in the group until the instance stops, or the client fails for good.
fn take_part<M: Machine>(instance: &Instance<M>) -> Result<(), Error> {
    let consumer: BaseConsumer<Member<M>> = (instance.settings.kafka.consumer(&instance.layout.app))
        .set("group.instance.id", &instance.id)
        // A task that moves has no owner until every member has heard of the rebalance.
        .set("heartbeat.interval.ms", "200")
        // Also how long the client waits for the answer to a join, which can be lost.
        .set("max.poll.interval.ms", "20000")
        .create_with_context(Member(Arc::clone(&instance.board)))?;
    consumer.subscribe(&[&instance.layout.forwarded])?;
    while instance.board.goes_on() {
        if let Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) = consumer.poll(POLL) {
            let error = match consumer.client().fatal_error() {
                Some((RDKafkaErrorCode::FencedInstanceId, _)) => Error::Replaced,
                Some((code, _)) => KafkaError::MessageConsumptionFatal(code).into(),
                None => error.into(),
            };
            // A client that has failed reports no loss.
            drop(consumer);
            instance.board.rebalance(None, &Vec::from_iter(0..instance.layout.tasks), false);
            return Err(error);
        }
    }
    instance.board.wait_for_leases();
    Ok(())
}
