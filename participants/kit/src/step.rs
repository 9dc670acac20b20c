//! What a service's author writes: the handlers of a step.

use crate::{Message, Result, Transaction};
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
    const TYPES: Types;

    /// After a refusal or an error, none of what it wrote is kept.
    fn apply(&self, tx: &mut Transaction, command: &Message) -> impl Future<Output = Result<Outcome>> + Send;

    /// Runs only for a step that was applied. The command has the same payload as its `do`.
    fn undo(&self, tx: &mut Transaction, command: &Message) -> impl Future<Output = Result<()>> + Send;
}

/// A [`Step`] that takes many commands at once, each of another saga, so that it can use set-based SQL.
///
/// Lock rows in a fixed order. After an error the kit rolls back, and tries smaller batches until it
/// has found the command at fault.
pub trait BatchStep: Send + Sync + 'static {
    const TYPES: Types;

    /// The most commands that one transaction takes.
    const MAX_BATCH: usize = 1_000;

    /// Returns an outcome for each command, in order. It must write nothing for those that it refuses.
    fn apply(
        &self,
        tx: &mut Transaction,
        commands: &[&Message],
    ) -> impl Future<Output = Result<Vec<Outcome>>> + Send;

    fn undo(&self, tx: &mut Transaction, commands: &[&Message]) -> impl Future<Output = Result<()>> + Send;
}

impl<S: Step> BatchStep for S {
    const TYPES: Types = <S as Step>::TYPES;

    // More than 64 savepoints in a transaction slow every other session down.
    const MAX_BATCH: usize = 32;

    async fn apply(&self, tx: &mut Transaction, commands: &[&Message]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::with_capacity(commands.len());
        for command in commands {
            let sent_before = tx.outgoing.len();
            tx.queue("SAVEPOINT sagastream_apply", []);
            let outcome = Step::apply(self, tx, command).await?;
            if matches!(outcome, Outcome::Refused(_)) {
                tx.queue("ROLLBACK TO sagastream_apply", []);
                tx.outgoing.truncate(sent_before);
            }
            tx.queue("RELEASE sagastream_apply", []);
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    async fn undo(&self, tx: &mut Transaction, commands: &[&Message]) -> Result<()> {
        for command in commands {
            Step::undo(self, tx, command).await?;
        }
        Ok(())
    }
}

/// A step whose effect is in another system, such as a payment gateway.
///
/// The kit commits the intent, calls outside any transaction, and commits the outcome. Calls run side
/// by side. A call is repeated until its outcome is recorded, also after a crash, so the other system
/// must act once for each [`Message::step_key`]. A timeout is [`Error::Unavailable`](crate::Error),
/// never a refusal.
pub trait OutsideStep: Send + Sync + 'static {
    const TYPES: Types;

    /// Fails for a command that could never be sent on, before any intent is recorded.
    fn check(&self, command: &Message) -> Result<()>;

    fn apply(&self, command: &Message) -> impl Future<Output = Result<Outcome>> + Send;

    /// Runs only for a step that was applied.
    fn undo(&self, command: &Message) -> impl Future<Output = Result<()>> + Send;

    /// Keeps the service's own books, in the transaction that records these outcomes: `applied` has
    /// each command with its success's payload.
    fn record(
        &self,
        tx: &mut Transaction,
        applied: &[(&Message, &[u8])],
        undone: &[&Message],
    ) -> impl Future<Output = Result<()>> + Send;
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
    Local(Arc<dyn AnyBatchStep>),
    Outside(Arc<dyn AnyOutsideStep>),
}

/// The index of the route that takes this type of command.
pub(crate) fn route_of(routes: &[Route], command: &Message) -> Option<usize> {
    routes.iter().position(|route| route.types.commands.contains(&command.kind()))
}

type Pending<'a, T> = BoxFuture<'a, Result<T>>;

/// [`BatchStep`] as a trait object.
pub(crate) trait AnyBatchStep: Send + Sync {
    fn apply<'a>(&'a self, tx: &'a mut Transaction, commands: &'a [&'a Message])
    -> Pending<'a, Vec<Outcome>>;
    fn undo<'a>(&'a self, tx: &'a mut Transaction, commands: &'a [&'a Message]) -> Pending<'a, ()>;
}

impl<S: BatchStep> AnyBatchStep for S {
    fn apply<'a>(
        &'a self,
        tx: &'a mut Transaction,
        commands: &'a [&'a Message],
    ) -> Pending<'a, Vec<Outcome>> {
        Box::pin(BatchStep::apply(self, tx, commands))
    }

    fn undo<'a>(&'a self, tx: &'a mut Transaction, commands: &'a [&'a Message]) -> Pending<'a, ()> {
        Box::pin(BatchStep::undo(self, tx, commands))
    }
}

/// [`OutsideStep`] as a trait object.
pub(crate) trait AnyOutsideStep: Send + Sync {
    fn check(&self, command: &Message) -> Result<()>;
    fn apply<'a>(&'a self, command: &'a Message) -> Pending<'a, Outcome>;
    fn undo<'a>(&'a self, command: &'a Message) -> Pending<'a, ()>;
    fn record<'a>(
        &'a self,
        tx: &'a mut Transaction,
        applied: &'a [(&'a Message, &'a [u8])],
        undone: &'a [&'a Message],
    ) -> Pending<'a, ()>;
}

impl<S: OutsideStep> AnyOutsideStep for S {
    fn check(&self, command: &Message) -> Result<()> {
        OutsideStep::check(self, command)
    }

    fn apply<'a>(&'a self, command: &'a Message) -> Pending<'a, Outcome> {
        Box::pin(OutsideStep::apply(self, command))
    }

    fn undo<'a>(&'a self, command: &'a Message) -> Pending<'a, ()> {
        Box::pin(OutsideStep::undo(self, command))
    }

    fn record<'a>(
        &'a self,
        tx: &'a mut Transaction,
        applied: &'a [(&'a Message, &'a [u8])],
        undone: &'a [&'a Message],
    ) -> Pending<'a, ()> {
        Box::pin(OutsideStep::record(self, tx, applied, undone))
    }
}
