//! What a service's author writes: the handlers of a step.

use crate::outside::AnyOutsideStep;
use crate::{Error, Message, Result, Selects, Transaction};
use futures_util::future::BoxFuture;
use std::sync::Arc;

/// A step's message types, as the saga's definition names them.
#[derive(Clone, Copy, Debug)]
pub struct Types {
    /// All of its commands. A command's `intent` says what it asks.
    pub commands: &'static [&'static str],
    pub applied: &'static str,
    pub refused: &'static str,
    /// The answer to a `block`.
    pub blocked: &'static str,
    /// The answer to an `undo`, and to a `settle` as not applied. With no undo, it is `blocked`'s type.
    pub undone: &'static str,
}

/// What came of a `do`. It is final: the same command gets the same answer ever after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the reply's payload, encoded as the command is. It may be empty.
    Applied(Vec<u8>),
    /// With the reason, for people to read.
    Refused(String),
}

impl Outcome {
    /// A success with nothing to report.
    pub fn applied() -> Self {
        Self::Applied(Vec::new())
    }

    pub fn applied_with<T: prost::Message + serde::Serialize>(command: &Message, payload: &T) -> Self {
        Self::Applied(command.envelope.encoding.write(payload))
    }
}

/// A step whose effect is in the service's own database.
///
/// A handler may run again after a rollback, but commits at most once for each step. It must have no
/// effect outside `tx`.
pub trait Step: Send + Sync + 'static {
    fn types(&self) -> Types;

    /// After a refusal or an error, none of what it wrote is kept.
    fn apply(&self, tx: &mut Transaction, command: &Message) -> impl Future<Output = Result<Outcome>> + Send;

    /// Runs only for a step that was applied. The command has the same payload as its `do`.
    fn undo(&self, tx: &mut Transaction, command: &Message) -> impl Future<Output = Result<()>> + Send;
}

/// A [`Step`] that takes many commands at once, each of another saga, so that it can use set-based SQL.
///
/// Lock rows in a fixed order. After an error the kit rolls back, and tries smaller batches until it
/// has found the command at fault. A refusal leaves no write, because `decide` can only read and `apply`
/// never sees a command that was refused.
pub trait BatchStep: Send + Sync + 'static {
    fn types(&self) -> Types;

    /// The most commands that one transaction takes.
    const MAX_BATCH: usize = 1_000;

    /// Locks the rows that the outcomes depend on, and returns an outcome for each command, in order.
    fn decide(
        &self,
        rows: &mut Selects<'_>,
        commands: &[&Message],
    ) -> impl Future<Output = Result<Vec<Outcome>>> + Send;

    /// Writes the effects of the commands that `decide` accepted, in the same transaction.
    fn apply(&self, tx: &mut Transaction, accepted: &[&Message]) -> impl Future<Output = Result<()>> + Send;

    fn undo(&self, tx: &mut Transaction, commands: &[&Message]) -> impl Future<Output = Result<()>> + Send;
}

/// A step of any kind, as a service holds it.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) types: Types,
    pub(crate) max_batch: usize,
    pub(crate) handler: Handler,
}

#[derive(Clone)]
pub(crate) enum Handler {
    Local(Arc<dyn LocalStep>),
    Outside(Arc<dyn AnyOutsideStep>),
}

/// The index of the route that takes this type of command.
pub(crate) fn route_of(routes: &[Route], command: &Message) -> Option<usize> {
    routes.iter().position(|route| route.types.commands.contains(&command.kind()))
}

pub(crate) type Pending<'a, T> = BoxFuture<'a, Result<T>>;

/// A [`Step`] or a [`BatchStep`], as a trait object.
pub(crate) trait LocalStep: Send + Sync {
    /// Returns an outcome for each command, in order.
    fn apply<'a>(&'a self, tx: &'a mut Transaction, commands: &'a [&'a Message])
    -> Pending<'a, Vec<Outcome>>;
    fn undo<'a>(&'a self, tx: &'a mut Transaction, commands: &'a [&'a Message]) -> Pending<'a, ()>;
}

/// Gives a [`Step`] one command at a time, each under a savepoint.
pub(crate) struct Singly<S>(pub(crate) S);

/// More than 64 savepoints in a transaction slow every other session down.
pub(crate) const MAX_SAVEPOINTS: usize = 32;

impl<S: Step> LocalStep for Singly<S> {
    fn apply<'a>(
        &'a self,
        tx: &'a mut Transaction,
        commands: &'a [&'a Message],
    ) -> Pending<'a, Vec<Outcome>> {
        Box::pin(async move {
            let mut outcomes = Vec::with_capacity(commands.len());
            for command in commands {
                let (sent_before, hooks_before) = (tx.outgoing.len(), tx.after_commit.len());
                tx.set_trace(command.trace());
                tx.queue("SAVEPOINT sagastream_apply", []);
                let outcome = self.0.apply(tx, command).await?;
                if matches!(outcome, Outcome::Refused(_)) {
                    tx.queue("ROLLBACK TO sagastream_apply", []);
                    tx.outgoing.truncate(sent_before);
                    tx.after_commit.truncate(hooks_before);
                }
                tx.queue("RELEASE sagastream_apply", []);
                outcomes.push(outcome);
            }
            Ok(outcomes)
        })
    }

    fn undo<'a>(&'a self, tx: &'a mut Transaction, commands: &'a [&'a Message]) -> Pending<'a, ()> {
        Box::pin(async move {
            for command in commands {
                tx.set_trace(command.trace());
                self.0.undo(tx, command).await?;
            }
            Ok(())
        })
    }
}

impl<S: BatchStep> LocalStep for S {
    fn apply<'a>(
        &'a self,
        tx: &'a mut Transaction,
        commands: &'a [&'a Message],
    ) -> Pending<'a, Vec<Outcome>> {
        Box::pin(async move {
            let outcomes = self.decide(&mut Selects(tx), commands).await?;
            if outcomes.len() != commands.len() {
                return Err(Error::failed("`decide` must return one outcome for each command"));
            }
            let accepted: Vec<_> = (commands.iter().zip(&outcomes))
                .filter_map(|(&command, outcome)| matches!(outcome, Outcome::Applied(_)).then_some(command))
                .collect();
            if !accepted.is_empty() {
                BatchStep::apply(self, tx, &accepted).await?;
            }
            Ok(outcomes)
        })
    }

    fn undo<'a>(&'a self, tx: &'a mut Transaction, commands: &'a [&'a Message]) -> Pending<'a, ()> {
        Box::pin(BatchStep::undo(self, tx, commands))
    }
}
