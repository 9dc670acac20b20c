//! Finding the consumer groups that read a topic, whatever they are named.

use super::{Line, Unanswered};
use crate::kafka::wire::{Address, Cluster, Setback, accepted, topic_name};
use bytes::Buf;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest, OffsetFetchRequest,
};
use std::collections::BTreeMap;

/// Keeps each answer small, in a cluster with thousands of groups.
const GROUPS_AT_ONCE: usize = 50;

/// A group that subscribes to a topic, or has committed offsets in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Readers {
    pub topic: String,
    pub group: String,
    /// Those that subscribe to the topic. `None` for a group whose consumers commit without ever joining it.
    pub members: Option<u32>,
    /// By partition.
    pub committed: BTreeMap<i32, i64>,
}

/// The topics that a member subscribes to. `None` while its group is rebalancing.
type Subscription = Option<Vec<String>>;

impl Line {
    /// The readers of `topics`, which come with their numbers of partitions.
    pub fn readers(&mut self, topics: &[(String, usize)]) -> Result<Vec<Readers>, Unanswered> {
        self.ask(|cluster| {
            let mut readers = Vec::new();
            for broker in cluster.brokers()? {
                let mut listed = cluster.ask(&broker, &ListGroupsRequest::default())?;
                accepted(listed.error_code, "the list of consumer groups")?;
                listed.groups.retain(|group| matches!(&*group.protocol_type, "consumer" | ""));
                for groups in listed.groups.chunks(GROUPS_AT_ONCE) {
                    readers.extend(examine(cluster, &broker, groups, topics)?);
                }
            }
            Ok(readers)
        })
    }
}

fn examine(
    cluster: &mut Cluster,
    coordinator: &Address,
    groups: &[ListedGroup],
    topics: &[(String, usize)],
) -> Result<Vec<Readers>, Setback> {
    let members = members(cluster, coordinator, groups)?;
    let asked = topics.iter().map(|(topic, partitions)| {
        let partitions = (0..*partitions as i32).collect();
        OffsetFetchRequestTopics::default().with_name(topic_name(topic)).with_partition_indexes(partitions)
    });
    let asked = OffsetFetchRequestGroup::default().with_topics(Some(asked.collect()));
    let asked = groups.iter().map(|group| asked.clone().with_group_id(group.group_id.clone()));
    let mut readers = Vec::new();
    for answer in
        cluster.ask(coordinator, &OffsetFetchRequest::default().with_groups(asked.collect()))?.groups
    {
        accepted(answer.error_code, "the look-up of a group's offsets")?;
        let joins = groups.iter().any(|it| it.group_id == answer.group_id && !it.protocol_type.is_empty());
        for (topic, _) in topics {
            let partitions =
                answer.topics.iter().filter(|it| **it.name == **topic).flat_map(|it| &it.partitions);
            let committed: BTreeMap<_, _> = (partitions.filter(|it| it.committed_offset >= 0))
                .map(|it| (it.partition_index, it.committed_offset))
                .collect();
            let reads =
                |it: &&Subscription| it.as_ref().map_or(!committed.is_empty(), |it| it.contains(topic));
            let live = members.get(&answer.group_id).into_iter().flatten().filter(reads).count() as u32;
            if live > 0 || !committed.is_empty() {
                let (topic, group) = (topic.clone(), answer.group_id.to_string());
                readers.push(Readers { topic, group, members: joins.then_some(live), committed });
            }
        }
    }
    Ok(readers)
}

fn members(
    cluster: &mut Cluster,
    coordinator: &Address,
    groups: &[ListedGroup],
) -> Result<BTreeMap<GroupId, Vec<Subscription>>, Setback> {
    let live = groups.iter().filter(|group| !matches!(&*group.group_state, "Empty" | "Dead"));
    let request = DescribeGroupsRequest::default().with_groups(live.map(|it| it.group_id.clone()).collect());
    let (mut members, mut newer) = (BTreeMap::new(), Vec::new());
    for group in cluster.ask(coordinator, &request)?.groups {
        accepted(group.error_code, "the description of a group")?;
        // So this request describes a group of Kafka 4's consumer protocol.
        if &*group.group_state == "Dead" {
            newer.push(group.group_id);
        } else {
            let each = group.members.iter().map(|member| subscription(&member.member_metadata));
            members.insert(group.group_id, each.collect());
        }
    }
    if !newer.is_empty() {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(newer);
        for group in cluster.ask(coordinator, &request)?.groups {
            let each = group.members.iter().map(|member| {
                let assigned = member.assignment.topic_partitions.iter().map(|it| &it.topic_name);
                Some(member.subscribed_topic_names.iter().chain(assigned).map(|it| it.to_string()).collect())
            });
            members.insert(group.group_id, each.collect());
        }
    }
    Ok(members)
}

/// Every version of a member's metadata begins with its version and its topics. Any client writes these bytes,
/// so no length in them is trusted.
fn subscription(mut metadata: &[u8]) -> Subscription {
    let (_version, count) = (metadata.try_get_i16().ok()?, metadata.try_get_u32().ok()?);
    let mut topic = |_| {
        let len_bytes = usize::from(metadata.try_get_u16().ok()?);
        Some(String::from_utf8_lossy(metadata.split_off(..len_bytes)?).into_owned())
    };
    (0..count).map(&mut topic).collect()
}
