//! Every way that one step's participant may stand, given what the saga has sent it and heard from it.
//!
//! Participants meet only through the saga, so the order of their acts among each other cannot matter.
//! Keeping each one's possibilities as a set takes those orders out of the search, and loses no run.

use super::participant::{Contact, Messages, Participant};
use super::{Map, Set};

/// A set of possibilities, by its place in [`Beliefs`]. The default is that of a step that has sent nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Belief(u32);

pub(super) struct Beliefs {
    sets: Set<Vec<Participant>>,
    successors: Map<(Belief, Contact), Belief>,
    unions: Map<(Belief, Belief), Belief>,
}

impl Beliefs {
    pub(super) fn new() -> Self {
        let sets = Set::from_iter([vec![Participant::default()]]);
        Self { sets, successors: Map::default(), unions: Map::default() }
    }

    pub(super) fn possibilities(&self, belief: Belief) -> &[Participant] {
        &self.sets[belief.0 as usize]
    }

    /// The replies that the saga could hear next.
    pub(super) fn replies(&self, belief: Belief) -> Messages {
        self.possibilities(belief).iter().map(|one| one.replies).fold(Messages::default(), Messages::union)
    }

    pub(super) fn after(&mut self, belief: Belief, contact: Contact) -> Belief {
        if let Some(&known) = self.successors.get(&(belief, contact)) {
            return known;
        }
        let survivors = self.possibilities(belief).iter().filter_map(|one| one.after(contact)).collect();
        let successor = self.close(survivors);
        self.successors.insert((belief, contact), successor);
        successor
    }

    pub(super) fn union(&mut self, one: Belief, other: Belief) -> Belief {
        if one == other {
            return one;
        } else if let Some(&known) = self.unions.get(&(one, other)) {
            return known;
        }
        let union = self.close([self.possibilities(one), self.possibilities(other)].concat());
        self.unions.insert((one, other), union);
        union
    }

    /// Adds all that the participants can come to by themselves, and drops those that another covers.
    fn close(&mut self, mut pending: Vec<Participant>) -> Belief {
        let mut set: Vec<Participant> = Vec::new();
        while let Some(one) = pending.pop() {
            if set.iter().any(|other| other.covers(&one)) {
                continue;
            }
            // An answer that leaves the row as it is may as well be given at once: it needn't arrive.
            let acts = one.acts();
            let answered = |so_far: Participant, &act| {
                Some(so_far.doing(act)).filter(|next| next.covers(&so_far)).unwrap_or(so_far)
            };
            let one = acts.iter().fold(one, answered);
            set.retain(|other| !one.covers(other));
            set.push(one);
            pending.extend(acts.into_iter().map(|act| one.doing(act)));
        }
        set.sort_by_key(Participant::rank);
        Belief(self.sets.insert_full(set).0 as u32)
    }
}
