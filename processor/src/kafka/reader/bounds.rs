//! Where partitions begin and end.

use crate::kafka::wire::{Address, Cluster, Setback, accepted, topic_name};
use crate::log::{Bound, Doubt};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use std::collections::BTreeMap;

/// One request to each leader. Unlike a fetch, it is refused while a new leader's high watermark may still
/// be behind the last one's.
pub(crate) fn ask(
    cluster: &mut Cluster,
    partitions: &[(&str, i32)],
    bound: Bound,
) -> Vec<Result<i64, Doubt>> {
    let time = match bound {
        Bound::Beginning => -2,
        Bound::End => -1,
    };
    let mut topics = BTreeMap::new();
    let mut asked = BTreeMap::<Address, BTreeMap<&str, Vec<_>>>::new();
    let mut leader_of = |&(topic, partition)| {
        // A topic that cannot be looked up is tried once, and not for each partition.
        let known = topics
            .entry(topic)
            .or_insert_with(|| cluster.leaders(topic).map(drop).map_err(Setback::into_doubt));
        known.clone()?;
        let leader = cluster.leader(topic, partition).map_err(Setback::into_doubt)?;
        let entry = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(time);
        asked.entry(leader.clone()).or_default().entry(topic).or_default().push(entry);
        Ok(leader)
    };
    let leaders: Vec<Result<Address, Doubt>> = partitions.iter().map(&mut leader_of).collect();

    let mut answers = BTreeMap::new();
    for (leader, topics) in asked {
        let topics = topics.into_iter().map(|(topic, partitions)| {
            ListOffsetsTopic::default().with_name(topic_name(topic)).with_partitions(partitions)
        });
        let request =
            ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics.collect());
        let answer = cluster.ask(&leader, &request).map_err(Setback::into_doubt);
        answers.insert(leader, answer);
    }
    let bounds = partitions.iter().zip(leaders);
    bounds
        .map(|(&(topic, partition), leader)| {
            find(answers[&leader?].as_ref().map_err(Doubt::clone)?, topic, partition)
        })
        .collect()
}

fn find(answer: &ListOffsetsResponse, topic: &str, partition: i32) -> Result<i64, Doubt> {
    let found = (answer.topics.iter().filter(|found| found.name.as_str() == topic))
        .flat_map(|found| &found.partitions)
        .find(|found| found.partition_index == partition)
        .ok_or_else(|| Doubt(format!("Kafka left out partition {partition} of {topic}")))?;
    accepted(found.error_code, format_args!("the bounds of partition {partition} of {topic}"))
        .map_err(Setback::into_doubt)?;
    Ok(found.offset)
}
