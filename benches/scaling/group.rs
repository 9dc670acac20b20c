//! Who owns each task, by the broker's account.

use crate::{APP, TASKS};
use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use sagastream_stack::PATIENCE;
use sagastream_transport::KafkaSettings;

/// For each task, its owner's member id. A process that is started again has a new one.
pub(crate) type Owners = [String; TASKS as usize];

pub(crate) struct Group(BaseConsumer);

impl Group {
    pub(crate) fn connect(kafka: &KafkaSettings) -> Result<Self> {
        Ok(Self(kafka.client().create()?))
    }

    /// `None` unless the group is at rest with this many members, and every task has an owner.
    pub(crate) fn owners(&self, members: usize) -> Result<Option<Owners>> {
        let list = self.0.fetch_group_list(Some(APP), PATIENCE)?;
        let group = list.groups().iter().find(|it| it.state() == "Stable" && it.members().len() == members);
        let Some(group) = group else { return Ok(None) };
        let mut owners = Owners::default();
        for member in group.members() {
            for task in member.assignment().and_then(partitions).into_iter().flatten() {
                *owners.get_mut(task).context("a member owns an unknown task")? = member.id().into();
            }
        }
        Ok(owners.iter().all(|owner| !owner.is_empty()).then_some(owners))
    }
}

/// The group shares out one topic. So an assignment is a version, a count of topics, that topic's name, and
/// its partitions.
fn partitions(assignment: &[u8]) -> Option<impl Iterator<Item = usize>> {
    let (name_length, rest) = assignment.get(6..)?.split_first_chunk()?;
    let (count, rest) = rest.get(u16::from_be_bytes(*name_length).into()..)?.split_first_chunk()?;
    let numbers = rest.as_chunks().0.get(..u32::from_be_bytes(*count) as usize)?;
    Some(numbers.iter().map(|number| u32::from_be_bytes(*number) as usize))
}
