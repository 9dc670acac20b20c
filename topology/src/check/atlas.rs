//! The real machine as a map: the states of one saga, and where each input takes it.

use super::canonical::{self, NOW};
use super::fault::{self, Fault, Standing};
use super::moves::{Cause, Move, Operation};
use super::participant::{Age, Contact, Messages, Verb};
use super::{Set, Subject, script};
use crate::plan::Plan;
use crate::{Definition, Effects, Input, Machine, Saga, Status, Tally};
use sagastream_proto::Envelope;
use smallvec::SmallVec;

/// The most `attempts` and `tries`: one that another follows, and the last.
pub(super) const MAX_ATTEMPTS: u16 = 2;
/// Before the start, where the machine keeps events of any type in any order.
const MAX_EARLY_EVENTS: usize = 1;
/// More than a step can have in a row: of its `do`, `ask`, `block` and `undo`, and of its wait.
const MAX_TIMEOUTS: u16 = 5 * MAX_ATTEMPTS;

/// In moves. So the limit on work bounds memory too.
const NEW_STATE_COST: u64 = 10;

/// A state of the saga, by its place in the [`Atlas`]. The default is the one before anything has happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Place(u32);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Node {
    saga: Option<Saga>,
    published: Option<Status>,
    skipped: u32,
    /// An operator has resolved a step, or retried one under a fresh key. That could go on without end.
    is_overruled: bool,
}

/// What a move does.
#[derive(Default)]
pub(super) struct Edge {
    pub to: Place,
    pub contacts: SmallVec<[(u8, Contact); 4]>,
    pub published: Option<Status>,
    pub parks: bool,
    pub fault: Option<Fault>,
}

impl Edge {
    pub(super) fn passes_a_gate(&self) -> bool {
        self.contacts.iter().any(|(_, contact)| matches!(contact, Contact::Sent { verb: Verb::Do, .. }))
    }
}

pub(super) struct Atlas<S> {
    subject: S,
    machine: Machine,
    plan: Plan,
    nodes: Set<Node>,
    /// The idempotency keys of each step.
    keys: Vec<Set<String>>,
    work: u64,
}

/// Takes the effects of one input.
struct Listener<'a> {
    keys: &'a mut [Set<String>],
    /// Each with its step and its number.
    commands: SmallVec<[(u8, u16, Contact); 4]>,
    outcomes: SmallVec<[Status; 1]>,
    cause: Cause,
    parks: bool,
}

impl Effects for Listener<'_> {
    fn send(&mut self, _topic: &str, envelope: &Envelope<'_>) {
        if let (Some(intent), Some(key)) = (envelope.intent, &envelope.idempotency_key) {
            let (step, number) = canonical::step_and_number(&envelope.message_id);
            let key = self.keys[usize::from(step)].insert_full(key.to_string()).0 as u8;
            let verb = Verb::new(intent, envelope.applied == Some(true));
            self.commands.push((step, number, Contact::Sent { verb, key }));
        } else if canonical::is_outcome(&envelope.message_id) {
            self.outcomes.push(match envelope.reason {
                None => Status::Completed,
                Some(_) if self.cause == Cause::Operate(Operation::Abandon) => Status::Abandoned,
                Some(_) => Status::Compensated,
            });
        }
    }

    fn tally(&mut self, tally: Tally) {
        self.parks |= tally == Tally::Parked;
    }
}

impl<S: Subject> Atlas<S> {
    pub(super) fn new(definition: &Definition, subject: S) -> Self {
        let mut bounded = definition.clone();
        for step in &mut bounded.steps {
            step.call.iter_mut().for_each(|call| call.attempts = call.attempts.min(MAX_ATTEMPTS));
            step.wait.iter_mut().for_each(|wait| wait.tries = wait.tries.min(MAX_ATTEMPTS));
        }
        // Whether the real topic is free depends on the application, which `Machine::new` is told.
        bounded.outcome.topic = "outcomes".into();
        Self {
            subject,
            machine: Machine::new(script::APP, vec![bounded.clone()]).expect("one definition can run alone"),
            keys: vec![Set::default(); bounded.steps.len()],
            plan: Plan::new(bounded),
            nodes: Set::from_iter([Node::default()]),
            work: 0,
        }
    }

    /// Forgets every state but the first.
    pub(super) fn clear(&mut self) {
        self.nodes.truncate(1);
    }

    pub(super) fn definition(&self) -> &Definition {
        &self.plan.definition
    }

    /// Since it was last asked. A unit is about what it costs to handle one step of one state.
    pub(super) fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    fn node(&self, place: Place) -> &Node {
        &self.nodes[place.0 as usize]
    }

    pub(super) fn standing(&self, place: Place) -> Standing {
        let Node { saga, published, skipped, .. } = self.node(place);
        let is_at_rest = saga.as_ref().is_some_and(|saga| saga.expires_at().is_some());
        Standing { published: *published, is_at_rest, skipped: *skipped }
    }

    /// Everything that can happen next. `replies` gives those that a step's participant may have sent.
    pub(super) fn causes(&self, place: Place, replies: impl Fn(u8) -> Messages) -> Vec<Cause> {
        let Node { saga, published, is_overruled, .. } = self.node(place);
        // An abandoned saga promises nothing, and its effects are on an operator's list.
        if *published == Some(Status::Abandoned) {
            return Vec::new();
        }
        let started = saga.as_ref().filter(|saga| saga.has_started());
        let takes_events = started.is_some()
            || saga.as_ref().is_none_or(|saga| saga.inbox.events().len() < MAX_EARLY_EVENTS);
        let mut causes = vec![Cause::Start];
        for (rules, step) in self.definition().steps.iter().zip(0..) {
            if let Some(wait) = rules.wait.as_ref().filter(|_| takes_events) {
                causes.push(Cause::Event { step, refuses: false });
                causes.extend(wait.refusal.as_ref().map(|_| Cause::Event { step, refuses: true }));
            }
            causes.extend(replies(step).iter().map(|reply| Cause::Reply { step, reply }));
            let Some(progress) = started.map(|saga| saga.step(step)) else {
                causes.extend((rules.optional && saga.is_none()).then_some(Cause::Omit { step }));
                continue;
            };
            causes.extend(
                progress.deadline().iter().flat_map(|_| [Cause::Timeout { step }, Cause::Resume { step }]),
            );
            causes.extend(canonical::is_queued(progress).then_some(Cause::Admit { step }));
        }
        causes.push(Cause::Cancel);
        if let Some(saga) = started {
            causes.push(Cause::Operate(Operation::Abandon));
            for (step, progress) in saga.numbered().filter(|(_, step)| step.is_busy() || step.has_incident())
            {
                if !is_overruled || progress.wait().is_some() {
                    causes.push(Cause::Operate(Operation::Retry { step }));
                }
                let verdicts = [true, false].into_iter().filter(|_| !is_overruled);
                causes.extend(verdicts.map(|applied| Cause::Operate(Operation::Resolve { step, applied })));
            }
        }
        causes
    }

    /// What happens next if all goes well with the steps that have not had trouble.
    pub(super) fn smooth_cause(&self, place: Place, troubled: u64) -> Option<Cause> {
        let mut calm =
            self.node(place).saga.as_ref()?.numbered().filter(|(step, _)| troubled & 1 << step == 0);
        calm.find_map(|(step, progress)| canonical::hoped_for(step, progress))
    }

    pub(super) fn times_out_forever(&mut self, mut place: Place, step: u8) -> bool {
        (0..MAX_TIMEOUTS).all(|_| {
            let has_deadline =
                self.node(place).saga.as_ref().is_some_and(|saga| saga.step(step).deadline().is_some());
            if has_deadline {
                place = self.follow(place, Move { cause: Cause::Timeout { step }, is_crowded: false }).to;
            }
            has_deadline
        })
    }

    pub(super) fn follow(&mut self, from: Place, next: Move) -> Edge {
        let known = self.nodes.len();
        let (node, mut edge) = self.run(self.node(from).clone(), next);
        edge.to = if node == *self.node(from) { from } else { Place(self.nodes.insert_full(node).0 as u32) };
        let cost = if self.nodes.len() == known { 1 } else { NEW_STATE_COST };
        self.work += cost * (8 + self.keys.len() as u64);
        edge
    }

    fn run(&mut self, mut node: Node, next: Move) -> (Node, Edge) {
        let (cause, definition) = (next.cause, &self.plan.definition);
        if let Cause::Omit { step } = cause {
            node.skipped |= script::skipped_with(definition, step).unwrap_or(0);
            return (node, Edge::default());
        }
        let before = canonical::Marks::of(node.saga.as_ref());
        let mut edge = Edge { contacts: next.contacts(node.saga.as_ref()), ..Edge::default() };
        let was_parked = node.saga.as_ref().is_some_and(|saga| saga.status() == Status::Parked);
        let (commands, outcomes) = Default::default();
        let mut heard = Listener { keys: &mut self.keys, commands, outcomes, cause, parks: false };
        let mut gates = canonical::gates(&self.plan, next);
        if let (Cause::Timeout { step } | Cause::Resume { step }, Some(saga)) = (cause, &mut node.saga) {
            canonical::make_due(saga, step);
        }
        let apply = |input: Input<'_>| {
            self.subject.apply(&self.machine, &mut gates, &mut node.saga, input, NOW, &mut heard)
        };
        let is_taken = script::play(&self.plan, node.skipped, cause, apply).is_ok();
        let Some(saga) = node.saga.as_mut() else { return (node, Edge::default()) };
        if !is_taken && matches!(cause, Cause::Operate(_)) {
            edge.contacts.clear();
        }
        before.contacts(saga, &heard.commands, &mut edge.contacts);
        node.is_overruled |= matches!(cause, Cause::Operate(_))
            && edge.contacts.iter().any(|(_, contact)| {
                matches!(contact, Contact::Resolved { .. } | Contact::Aged(Age::FormerKey))
            });
        (edge.parks, edge.published) = (heard.parks, heard.outcomes.last().copied());
        let outcomes = heard.outcomes.len() + usize::from(node.published.is_some());
        node.published = node.published.or(edge.published);
        let is_unseen = saga.status() == Status::Parked && !was_parked && !edge.parks;
        edge.fault = fault::of_saga(saga, outcomes, is_unseen);
        canonical::normalise(saga);
        if node.published == Some(Status::Abandoned) {
            node = Node { published: node.published, ..Node::default() };
        }
        (node, edge)
    }
}
