//! The search through every state of the saga and its participants.
//!
//! To prove a definition safe, states with the same saga are merged, by the union of their beliefs step by
//! step. That can only add runs, so a proof stands. It could add a failing run, though, so on finding one
//! the search starts again without merging, and reports only what that finds: a real run, and the shortest.

use super::atlas::{Atlas, Edge, Place};
use super::belief::{Belief, Beliefs};
use super::fault::{self, Fault};
use super::moves::{Cause, Move};
use super::{Map, Subject};
use smallvec::{SmallVec, smallvec};
use std::collections::VecDeque;

/// Which runs are explored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Everything,
    /// Those with at most so many troubles. A trouble is a cancel, full queues, or a step to which anything at all may
    /// happen. The other steps succeed at once, in the order of the file.
    Troubles(u32),
}

pub(super) enum Verdict {
    Safe { states: usize },
    Failed(Run),
    OutOfWork,
}

/// The saga's side of a failing run.
pub(super) struct Run {
    pub moves: Vec<(Move, Edge)>,
    pub fault: Fault,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    place: Place,
    /// A bit for each step that has had trouble, and one for each other trouble.
    troubled: u64,
    beliefs: SmallVec<[Belief; 8]>,
}

struct Visit {
    state: State,
    came_by: Option<(usize, Move)>,
    is_pending: bool,
}

/// The states that have been reached, and those of them whose moves are still to be tried.
struct Frontier {
    merges: bool,
    visits: Vec<Visit>,
    index: Map<State, usize>,
    pending: VecDeque<usize>,
}

impl Frontier {
    fn reach(&mut self, state: State, came_by: Option<(usize, Move)>, beliefs: &mut Beliefs) {
        let key = if self.merges { State { beliefs: SmallVec::new(), ..state } } else { state.clone() };
        let at = *self.index.entry(key).or_insert(self.visits.len());
        let Some(visit) = self.visits.get_mut(at) else {
            self.visits.push(Visit { state, came_by, is_pending: true });
            return self.pending.push_back(at);
        };
        for (known, new) in visit.state.beliefs.iter_mut().zip(state.beliefs) {
            let union = beliefs.union(*known, new);
            if std::mem::replace(known, union) != union && !std::mem::replace(&mut visit.is_pending, true) {
                self.pending.push_back(at);
            }
        }
    }
}

pub(super) struct Search<S> {
    atlas: Atlas<S>,
    beliefs: Beliefs,
}

impl<S: Subject> Search<S> {
    pub(super) fn new(atlas: Atlas<S>) -> Self {
        Self { atlas, beliefs: Beliefs::new() }
    }

    pub(super) fn run(&mut self, scope: Scope, work_left: &mut u64) -> Verdict {
        match self.explore(scope, true, work_left) {
            Verdict::Failed(_) => self.explore(scope, false, work_left),
            verdict => verdict,
        }
    }

    fn explore(&mut self, scope: Scope, merges: bool, work_left: &mut u64) -> Verdict {
        self.atlas.clear();
        let mut frontier =
            Frontier { merges, visits: Vec::new(), index: Map::default(), pending: VecDeque::new() };
        let beliefs = smallvec![Belief::default(); self.atlas.definition().steps.len()];
        frontier.reach(State { place: Place::default(), troubled: 0, beliefs }, None, &mut self.beliefs);
        while let Some(at) = frontier.pending.pop_front() {
            frontier.visits[at].is_pending = false;
            let state = frontier.visits[at].state.clone();
            for (next, edge, troubled) in self.moves(&state, scope) {
                let successor = self.successor(&state, &edge, troubled);
                if let Some(fault) = self.fault(next, &edge, successor.as_ref()) {
                    return Verdict::Failed(Run { moves: self.retrace(&frontier, at, next), fault });
                }
                if let Some(successor) = successor {
                    frontier.reach(successor, Some((at, next)), &mut self.beliefs);
                }
            }
            let Some(left) = work_left.checked_sub(self.atlas.take_work()) else { return Verdict::OutOfWork };
            *work_left = left;
        }
        Verdict::Safe { states: frontier.visits.len() }
    }

    /// What can happen next within `scope`, each with the troubles that the run has had by then.
    fn moves(&mut self, state: &State, scope: Scope) -> Vec<(Move, Edge, u64)> {
        let causes =
            self.atlas.causes(state.place, |step| self.beliefs.replies(state.beliefs[usize::from(step)]));
        let smooth = self.atlas.smooth_cause(state.place, state.troubled);
        let mut moves = Vec::with_capacity(causes.len());
        for cause in causes {
            for next in [false, true].map(|is_crowded| Move { cause, is_crowded }) {
                let troubled = match (scope, state.troubled | next.troubles(smooth)) {
                    (Scope::Everything, _) => 0,
                    (Scope::Troubles(most), troubled) if troubled.count_ones() <= most => troubled,
                    _ => break,
                };
                let edge = self.atlas.follow(state.place, next);
                let may_queue = edge.passes_a_gate();
                moves.push((next, edge, troubled));
                if !may_queue {
                    break;
                }
            }
        }
        moves
    }

    /// `None` if the move leads to nothing that could not happen without it.
    fn successor(&mut self, state: &State, edge: &Edge, troubled: u64) -> Option<State> {
        let mut is_new = edge.to != state.place || troubled != state.troubled;
        let mut beliefs = state.beliefs.clone();
        for &(step, contact) in &edge.contacts {
            let (before, belief) = (state.beliefs[usize::from(step)], &mut beliefs[usize::from(step)]);
            *belief = self.beliefs.after(*belief, contact);
            is_new = is_new || self.beliefs.union(before, *belief) != before;
        }
        is_new.then_some(State { place: edge.to, troubled, beliefs })
    }

    fn fault(&mut self, last: Move, edge: &Edge, successor: Option<&State>) -> Option<Fault> {
        if edge.fault.is_some() {
            return edge.fault;
        } else if let Cause::Timeout { step } = last.cause
            && self.atlas.times_out_forever(edge.to, step)
        {
            return Some(Fault::Endless { step });
        }
        let state = successor?;
        let standing = self.atlas.standing(state.place);
        let participants = state.beliefs.iter().map(|&belief| self.beliefs.possibilities(belief));
        fault::of_steps(self.atlas.definition(), standing, participants)
    }

    fn retrace(&mut self, frontier: &Frontier, at: usize, last: Move) -> Vec<(Move, Edge)> {
        let backwards = std::iter::successors(Some((at, last)), |&(at, _)| frontier.visits[at].came_by);
        let mut moves: Vec<_> = backwards
            .map(|(at, next)| (next, self.atlas.follow(frontier.visits[at].state.place, next)))
            .collect();
        moves.reverse();
        moves
    }
}
