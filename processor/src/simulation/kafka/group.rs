//! The consumer group, with static members and cooperative rebalances.

use crate::log::Generation;
use crate::simulation::TASKS;

#[derive(Default)]
pub(crate) struct Group {
    generation: i32,
    members: Vec<Member>,
    member_ids: u32,
    /// Turns the way in which tasks are dealt.
    shift: usize,
    is_unsettled: bool,
}

struct Member {
    instance: String,
    id: String,
    /// The tasks that it has not given up, which no other member gets.
    claims: Vec<u32>,
    /// An assignment that it has not heard of. It cannot rejoin until it has.
    unheard: Option<Vec<u32>>,
}

pub(crate) struct Assignment {
    pub generation: Generation,
    pub tasks: Vec<u32>,
}

impl Group {
    /// An instance that is still a member gets a new id and its old tasks, and the others notice nothing.
    pub(crate) fn join(&mut self, instance: &str) {
        self.member_ids += 1;
        let id = self.member_ids.to_string();
        if let Some(member) = self.member(instance) {
            member.id = id;
            member.unheard.get_or_insert_with(|| member.claims.clone());
        } else {
            self.members.push(Member { instance: instance.into(), id, claims: Vec::new(), unheard: None });
            self.is_unsettled = true;
        }
    }

    pub(crate) fn has(&self, instance: &str) -> bool {
        self.members.iter().any(|member| member.instance == instance)
    }

    /// Removes the members for which `leaves` holds, without telling them.
    pub(crate) fn evict(&mut self, leaves: impl Fn(&str) -> bool) {
        let before = self.members.len();
        self.members.retain(|member| !leaves(&member.instance));
        self.is_unsettled |= self.members.len() < before;
    }

    /// Has the next rebalances move the tasks.
    pub(crate) fn reshuffle(&mut self) {
        (self.shift, self.is_unsettled) = (self.shift + 1, true);
    }

    /// Starts a generation, if one is needed and every member has rejoined.
    pub(crate) fn rebalance(&mut self) {
        if !self.is_unsettled || self.members.iter().any(|member| member.unheard.is_some()) {
            return;
        }
        (self.generation, self.is_unsettled) = (self.generation + 1, false);
        let (claimed, count) = (
            Vec::from_iter(self.members.iter().flat_map(|member| member.claims.clone())),
            self.members.len(),
        );
        for (index, member) in self.members.iter_mut().enumerate() {
            let dealt = (0..TASKS).filter(|&task| (task as usize + self.shift) % count == index);
            let (free, withheld): (_, Vec<_>) =
                dealt.partition(|task| member.claims.contains(task) || !claimed.contains(task));
            member.unheard = Some(free);
            self.is_unsettled |= !withheld.is_empty();
        }
    }

    /// The assignment that the member has not heard of yet.
    pub(crate) fn sync(&mut self, instance: &str) -> Option<Assignment> {
        let number = self.generation;
        let member = self.member(instance)?;
        member.claims = member.unheard.take()?;
        let generation = Generation { number, member_id: member.id.clone() };
        Some(Assignment { generation, tasks: member.claims.clone() })
    }

    /// The member rejoins without having heard its assignment, and so misses a generation.
    pub(crate) fn miss_sync(&mut self, instance: &str) {
        self.is_unsettled |= self.member(instance).is_some_and(|member| member.unheard.take().is_some());
    }

    /// The only check on a transaction's offsets. Who owns their partitions is no part of it.
    pub(super) fn accepts(&self, generation: &Generation) -> bool {
        generation.number == self.generation
            && self.members.iter().any(|member| member.id == generation.member_id)
    }

    fn member(&mut self, instance: &str) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.instance == instance)
    }
}
