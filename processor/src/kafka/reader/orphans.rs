//! Ending what a task's former owner left open.
//!
//! Such a transaction holds up the task's restore and every reader of its commands. Kafka would abort it only
//! after its timeout, which is as long as a step's deadline.

use super::Reader;
use crate::kafka::Transactions;
use crate::kafka::wire::{Address, Setback, accepted};
use kafka_protocol::messages::{DescribeTransactionsRequest, ListTransactionsRequest, TransactionalId};
use kafka_protocol::protocol::StrBytes;

const OPEN: &str = "Ongoing";

pub(super) fn abort(reader: &mut Reader, topic: &str, partition: i32) -> Result<usize, Setback> {
    let (mut aborted, mut outcome) = (0, Ok(()));
    for broker in reader.cluster.brokers()? {
        match find(reader, &broker, topic, partition) {
            Ok(ids) => {
                for id in ids {
                    Transactions::fence(&reader.cluster.routes, &id)?;
                    aborted += 1;
                }
            }
            Err(setback) => outcome = Err(setback),
        }
    }
    outcome.map(|()| aborted)
}

/// Those that this broker coordinates.
fn find(
    reader: &mut Reader,
    broker: &Address,
    topic: &str,
    partition: i32,
) -> Result<Vec<TransactionalId>, Setback> {
    let request =
        ListTransactionsRequest::default().with_state_filters(vec![StrBytes::from_static_str(OPEN)]);
    let listed = reader.cluster.ask(broker, &request)?;
    accepted(listed.error_code, "the list of open transactions")?;
    let ids: Vec<_> = (listed.transaction_states.into_iter().map(|open| open.transactional_id))
        .filter(|id| id.starts_with(&*reader.app) && !id.starts_with(&reader.own_prefix))
        .collect();
    if ids.is_empty() {
        return Ok(ids);
    }
    let described =
        reader.cluster.ask(broker, &DescribeTransactionsRequest::default().with_transactional_ids(ids))?;
    let in_the_way = described.transaction_states.into_iter().filter(|open| {
        &*open.transaction_state == OPEN
            && open
                .topics
                .iter()
                .any(|has| has.topic.as_str() == topic && has.partitions.contains(&partition))
    });
    Ok(in_the_way.map(|open| open.transactional_id).collect())
}
