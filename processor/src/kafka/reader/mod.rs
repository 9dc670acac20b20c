//! Questions to the brokers. Each is asked once: the caller has other work, and comes back.

pub(super) mod bounds;
mod orphans;
pub(super) mod pages;

use super::wire::{Cluster, Coordinator, Routes, Setback, accepted, topic_name};
use crate::log::{Bound, Doubt, Log, Page, Reading};
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::{LeaveGroupRequest, OffsetFetchRequest};
use kafka_protocol::protocol::StrBytes;

pub(crate) struct Reader {
    cluster: Cluster,
    app: StrBytes,
    /// What the transactional ids of this instance begin with.
    own_prefix: String,
}

impl Reader {
    pub(crate) fn new(routes: &Routes, app: &str, own_prefix: String) -> Self {
        Self { cluster: Cluster::new(routes), app: StrBytes::from_string(app.to_owned()), own_prefix }
    }

    /// How many partitions a topic has now.
    pub(crate) fn partitions(&mut self, topic: &str) -> Result<u32, Doubt> {
        self.ask(|this| Ok(this.cluster.find_leaders(topic)?.len() as u32))
    }

    /// The address of the instance that last committed an offset of this partition.
    pub(crate) fn last_owner(&mut self, topic: &str, partition: i32) -> Result<Option<String>, Doubt> {
        let asked = OffsetFetchRequestTopics::default()
            .with_name(topic_name(topic))
            .with_partition_indexes(vec![partition]);
        let asked = OffsetFetchRequestGroup::default()
            .with_group_id(self.app.clone().into())
            .with_topics(Some(vec![asked]));
        let request = OffsetFetchRequest::default().with_groups(vec![asked]);
        self.ask(|this| {
            let coordinator = this.cluster.coordinator(Coordinator::Group, &this.app)?;
            let answer = this.cluster.ask(&coordinator, &request)?.groups.pop().unwrap_or_default();
            accepted(answer.error_code, "the look-up of a task's owner")?;
            let note =
                answer.topics.iter().flat_map(|topic| &topic.partitions).find_map(|at| at.metadata.as_ref());
            Ok(note.filter(|note| !note.is_empty()).map(ToString::to_string))
        })
    }

    /// Takes a static member out of the group.
    pub(crate) fn dismiss(&mut self, instance_id: &str) -> Result<(), Doubt> {
        let member = MemberIdentity::default()
            .with_group_instance_id(Some(StrBytes::from_string(instance_id.to_owned())));
        let request =
            LeaveGroupRequest::default().with_group_id(self.app.clone().into()).with_members(vec![member]);
        self.ask(|this| {
            let coordinator = this.cluster.coordinator(Coordinator::Group, &this.app)?;
            accepted(this.cluster.ask(&coordinator, &request)?.error_code, "the instance's leave")
        })
    }

    fn ask<T>(&mut self, question: impl FnOnce(&mut Self) -> Result<T, Setback>) -> Result<T, Doubt> {
        self.cluster.tidy();
        question(self).map_err(|setback| {
            self.cluster.forget_routes();
            setback.into_doubt()
        })
    }
}

impl Log for Reader {
    fn bounds(&mut self, partitions: &[(&str, i32)], bound: Bound) -> Vec<Result<i64, Doubt>> {
        self.cluster.tidy();
        let bounds = bounds::ask(&mut self.cluster, partitions, bound);
        if bounds.iter().any(Result::is_err) {
            self.cluster.forget_routes();
        }
        bounds
    }

    fn read(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
        visit: Reading<'_>,
    ) -> Result<Option<Page>, Doubt> {
        self.ask(|this| pages::fetch(&mut this.cluster, topic, partition, offset, visit))
    }

    fn abort_others(&mut self, topic: &str, partition: i32) -> Result<usize, Doubt> {
        self.ask(|this| orphans::abort(this, topic, partition))
    }
}
