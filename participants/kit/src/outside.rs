//! A step whose effect is in another system, and the calls that the kit makes to it.

use crate::step::Pending;
use crate::{Message, Outcome, Result, Transaction, Types};
use sagastream_proto::protocol::Finding;

/// A step whose effect is in another system, such as a payment gateway.
///
/// The kit commits the intent, calls outside any transaction, and commits the outcome. Calls run side
/// by side. After a crash or an error it looks the key up, and calls again if that finds nothing, so the
/// other system must act once for each [`Message::step_key`]. A timeout is
/// [`Error::Unavailable`](crate::Error), never a refusal.
pub trait OutsideStep: Send + Sync + 'static {
    fn types(&self) -> Types;

    /// Fails for a command that could never be sent on, before any intent is recorded.
    fn check(&self, command: &Message) -> Result<()>;

    fn apply(&self, command: &Message) -> impl Future<Output = Result<Outcome>> + Send;

    /// Asks what became of the key, and changes nothing.
    fn look_up(&self, command: &Message) -> impl Future<Output = Result<Found>> + Send;

    /// Bars the key, unless it has an outcome already. A system that can't bar a key only looks it up.
    ///
    /// After [`Found::Nothing`] the step counts as blocked, and the kit keeps looking it up until the horizon.
    /// A success that turns up is sent to the saga, which undoes it.
    fn void(&self, command: &Message) -> impl Future<Output = Result<Found>> + Send;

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

/// What an outside system knows of a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Outcome(Outcome),
    /// No effect stands, and none ever will: the key was voided, or its effect was reversed.
    Barred,
    /// Nothing so far. A call may still be on its way, so this is never taken for a refusal.
    Nothing,
}

/// Why an outside system is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Errand {
    Apply,
    Reverse,
    LookUp,
    Void,
    /// The sweep's look-up of a step that was blocked without being barred.
    Watch,
}

/// What a call found out, with the payload or the reason if that is an outcome.
pub(crate) struct Heard(pub(crate) Finding, pub(crate) Option<Outcome>);

impl Heard {
    pub(crate) const NOTHING: Self = Self(Finding::Inconclusive, None);
}

impl From<Found> for Heard {
    fn from(found: Found) -> Self {
        match found {
            Found::Outcome(outcome @ Outcome::Applied(_)) => Self(Finding::Applied, Some(outcome)),
            Found::Outcome(outcome @ Outcome::Refused(_)) => Self(Finding::Refused, Some(outcome)),
            Found::Barred => Self(Finding::Barred, None),
            Found::Nothing => Self::NOTHING,
        }
    }
}

/// [`OutsideStep`] as a trait object.
pub(crate) trait AnyOutsideStep: Send + Sync {
    fn check(&self, command: &Message) -> Result<()>;

    /// `again` says that an earlier call for the same errand may have had its effect.
    fn call<'a>(&'a self, errand: Errand, again: bool, command: &'a Message) -> Pending<'a, Heard>;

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

    fn call<'a>(&'a self, errand: Errand, again: bool, command: &'a Message) -> Pending<'a, Heard> {
        Box::pin(async move {
            let earlier = async || if again { self.look_up(command).await } else { Ok(Found::Nothing) };
            Ok(match errand {
                Errand::Apply => match earlier().await? {
                    Found::Nothing => Found::Outcome(self.apply(command).await?).into(),
                    found => found.into(),
                },
                Errand::Reverse => {
                    if earlier().await? != Found::Barred {
                        self.undo(command).await?;
                    }
                    Heard(Finding::Reversed, None)
                }
                Errand::LookUp | Errand::Watch => self.look_up(command).await?.into(),
                Errand::Void => match self.void(command).await? {
                    Found::Nothing => Heard(Finding::Unbarred, None),
                    found => found.into(),
                },
            })
        })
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
