//! The checker's two verdicts, as people read them.

use super::atlas::MAX_ATTEMPTS;
use super::search::Scope;
use crate::Definition;
use std::fmt;

/// What has been proved of a definition, and within what bounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    saga: String,
    scope: Scope,
    states: usize,
}

impl Report {
    pub(super) fn new(definition: &Definition, scope: Scope, states: usize) -> Self {
        Self { saga: definition.name.clone(), scope, states }
    }

    /// Whether every run within the bounds was explored. If not, the report's text says which were.
    pub fn is_exhaustive(&self) -> bool {
        self.scope == Scope::Everything
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { saga, scope, states } = self;
        match scope {
            Scope::Everything => write!(f, "The saga `{saga}` is safe ({states} states).\nNo run")?,
            Scope::Troubles(most) => {
                let troubles = if *most == 1 { "trouble" } else { "troubles" };
                write!(
                    f,
                    "The saga `{saga}` is only PARTLY checked ({states} states): it has too many runs.\n\
                     Covered: every run with at most {most} {troubles}. A trouble is a cancel, full queues, or one step to \
                     which anything may happen,\n\
                     while the other steps succeed at once, in the file's order.\n\
                     Not covered: runs with more troubles.\n\
                     No covered run"
                )?;
            }
        }
        write!(
            f,
            " ends completed with an effect missing or compensated with one standing, and none is stuck unseen.\n\
             Explored: any order, delay, duplicate and loss of messages; timeouts, cancels, outside events and\n\
             operators' commands at any moment; full queues; slow outside calls and late successes.\n\
             Bounds: one saga, until its retention ends; `attempts` and `tries` of at most {MAX_ATTEMPTS}; one event before\n\
             the start; one resolve, which is taken as true, or one retry under a fresh key."
        )
    }
}

/// A run of a definition that goes wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsafe {
    /// What is wrong, in one sentence.
    pub problem: String,
    /// The shortest run that shows it, one event a line.
    pub story: Vec<String>,
    pub remedy: String,
}

impl fmt::Display for Unsafe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.problem)?;
        for (line, number) in self.story.iter().zip(1..) {
            writeln!(f, "{number:>3}. {line}")?;
        }
        write!(f, "\nRemedy: {}", self.remedy)
    }
}

impl std::error::Error for Unsafe {}
