//! The checker: it runs the real machine against model participants, through every order of events.
//!
//! `atlas` maps what the machine does with each input in each state, `belief` what each participant may have
//! done meanwhile, `search` walks both together, and `story` puts a failing run into words.
//!
//! The search is a plain breadth-first one and not a model-checking library's. Stateright, the usual
//! choice, takes a state as opaque and only ever asks whether it has seen it. What makes this search quick
//! enough for every start is that it merges states, which that interface cannot express. Stateright also
//! brings threads, a clock, randomness and a web server, none of which this crate may have.

mod atlas;
mod belief;
mod canonical;
mod fault;
mod moves;
mod participant;
mod report;
mod script;
mod search;
#[cfg(test)]
mod seeded;
mod story;

pub use report::{Report, Unsafe};

use crate::{Applied, Definition, Effects, Gates, Input, Machine, Rejection, Saga};
use atlas::Atlas;
use foldhash::fast::FixedState;
use sagastream_proto::Timestamp;
use search::{Scope, Search, Verdict};

type Map<K, V> = std::collections::HashMap<K, V, FixedState>;
type Set<T> = indexmap::IndexSet<T, FixedState>;

/// The most work that is spent on all runs at once, and again on runs with several troubles. It counts
/// moves and not time, so that a definition gets the same verdict on every computer.
const WORK_LIMIT: u64 = 24_000_000;

/// What is checked. Tests put a faulty wrapper around the machine, to see the checker catch it.
trait Subject {
    fn apply(
        &self,
        machine: &Machine,
        gates: &mut Gates,
        saga: &mut Option<Saga>,
        input: Input<'_>,
        now: Timestamp,
        effects: &mut impl Effects,
    ) -> Result<Applied, Rejection>;
}

struct Real;

impl Subject for Real {
    fn apply(
        &self,
        machine: &Machine,
        gates: &mut Gates,
        saga: &mut Option<Saga>,
        input: Input<'_>,
        now: Timestamp,
        effects: &mut impl Effects,
    ) -> Result<Applied, Rejection> {
        machine.apply(gates, script::SAGA_ID, saga, input, now, effects)
    }
}

/// Proves that no run of `definition` ends completed with an effect missing, or compensated with one
/// standing, and that none is stuck unseen; or finds the shortest run that does.
///
/// The [`Report`] states the bounds. For a definition that is too large to explore whole, it also says
/// which runs were left out: see [`Report::is_exhaustive`].
pub fn check(definition: &Definition) -> Result<Report, Unsafe> {
    check_subject(definition, Real, WORK_LIMIT)
}

fn check_subject(definition: &Definition, subject: impl Subject, limit: u64) -> Result<Report, Unsafe> {
    let mut search = Search::new(Atlas::new(definition, subject));
    let mut explore = |scope, limit: &mut u64| match search.run(scope, limit) {
        Verdict::Safe { states } => Ok(Some(Report::new(definition, scope, states))),
        Verdict::OutOfWork => Ok(None),
        Verdict::Failed(run) => Err(story::tell(definition, &run)),
    };
    let mut work_left = limit;
    if let Some(report) = explore(Scope::Everything, &mut work_left)? {
        return Ok(report);
    }
    // Runs with one trouble are few enough for any definition, so they are never left out.
    let mut unlimited = u64::MAX;
    let mut report = explore(Scope::Troubles(1), &mut unlimited)?.expect("the work has no limit");
    let mut work_left = limit;
    for troubles in 2..=definition.steps.len() as u32 {
        let Some(wider) = explore(Scope::Troubles(troubles), &mut work_left)? else { break };
        report = wider;
    }
    Ok(report)
}
