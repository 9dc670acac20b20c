//! What a test can say to one saga.

use super::{Driver, Message};
use crate::{Applied, Rejection};
use sagastream_proto::{Envelope, kinds, topics};
use std::time::Duration;

/// Talks to one saga of a [`Driver`]. Each method returns the conversation, so that a line can say
/// something and then what must follow.
#[derive(Clone)]
pub struct Conversation {
    pub(super) driver: Driver,
    pub(super) saga_id: String,
}

impl Conversation {
    pub(super) fn new(driver: Driver, saga_id: &str) -> Self {
        Self { driver, saga_id: saga_id.into() }
    }

    pub fn driver(&self) -> &Driver {
        &self.driver
    }

    /// Sends `StartSaga` with a JSON payload.
    #[track_caller]
    pub fn start(&self, payload: &str) -> &Self {
        self.deliver(&self.start_request(payload))
    }

    /// Answers the latest command of the step that has this type of reply.
    #[track_caller]
    pub fn reply(&self, kind: &str) -> &Self {
        self.deliver(&self.answer(kind))
    }

    /// As [`Conversation::reply`], with a JSON payload: the step's result.
    #[track_caller]
    pub fn reply_with(&self, kind: &str, payload: &str) -> &Self {
        self.deliver(&self.answer(kind).with_payload(payload))
    }

    /// Answers the latest command of the type `command`, even if others have followed it.
    #[track_caller]
    pub fn reply_to(&self, command: &str, kind: &str) -> &Self {
        self.deliver(&self.latest(command).answer(kind))
    }

    /// Sends an outside event with a JSON payload.
    #[track_caller]
    pub fn event(&self, kind: &str, payload: &str) -> &Self {
        self.deliver(&self.request(kind).with_payload(payload))
    }

    /// Sends `CancelSaga`.
    #[track_caller]
    pub fn cancel(&self) -> &Self {
        self.deliver(&self.request(kinds::CANCEL_SAGA))
    }

    /// An operator sends `RetrySaga`.
    #[track_caller]
    pub fn retry(&self) -> &Self {
        self.deliver(&self.operation(kinds::RETRY_SAGA))
    }

    /// An operator sends `ResolveStep`, to say whether the step's effect stands.
    #[track_caller]
    pub fn resolve(&self, step: &str, applied: bool) -> &Self {
        self.deliver(&self.operation(kinds::RESOLVE_STEP).with(|envelope| {
            envelope.step = Some(step.to_owned().into());
            envelope.applied = Some(applied);
        }))
    }

    /// An operator sends `AbandonSaga`.
    #[track_caller]
    pub fn abandon(&self) -> &Self {
        self.deliver(&self.operation(kinds::ABANDON_SAGA))
    }

    /// [`Driver::wait`]: time passes for every saga.
    pub fn wait(&self, time: Duration) -> &Self {
        self.driver.wait(time);
        self
    }

    /// [`Driver::away`].
    pub fn away(&self, time: Duration) -> &Self {
        self.driver.away(time);
        self
    }

    /// Delivers any message, which must not be rejected.
    #[track_caller]
    pub fn deliver(&self, message: &Message) -> &Self {
        match self.try_deliver(message) {
            Ok(_) => self,
            Err(rejection) => self.fail(format!("{} was rejected: {rejection}", message.envelope.kind)),
        }
    }

    /// Delivers any message. One that is rejected would be a dead letter.
    pub fn try_deliver(&self, message: &Message) -> Result<Applied, Rejection> {
        self.driver.world.borrow_mut().deliver(message)
    }

    /// The message that [`Conversation::start`] sends.
    pub fn start_request(&self, payload: impl AsRef<[u8]>) -> Message {
        let name = self.driver.world.borrow().machine.definitions().next().map(|first| first.name.clone());
        self.request(kinds::START_SAGA).with_payload(payload).with(|start| start.saga = name.map(Into::into))
    }

    /// A new message for the topic of requests, not yet delivered.
    pub fn request(&self, kind: &str) -> Message {
        self.message(topics::requests, kind)
    }

    /// A new message for the topic of operations, not yet delivered. Its author is `operator`, and its
    /// reason `a test`.
    pub fn operation(&self, kind: &str) -> Message {
        let operation = self.message(topics::operations, kind);
        operation.with_reason("a test").with(|envelope| envelope.author = Some("operator".into()))
    }

    fn message(&self, topic: fn(&str) -> String, kind: &str) -> Message {
        let mut world = self.driver.world.borrow_mut();
        let envelope = Envelope {
            message_id: world.next_message_id().into(),
            kind: kind.to_owned().into(),
            saga_id: self.saga_id.clone().into(),
            ..Envelope::default()
        };
        Message { topic: topic(&world.app), envelope }
    }

    /// The message that [`Conversation::reply`] sends.
    #[track_caller]
    pub fn answer(&self, kind: &str) -> Message {
        match self.command_answered_by(kind) {
            Some(command) => command.answer(kind),
            None => self.fail(format!("the saga has sent no command that {kind} answers")),
        }
    }

    fn command_answered_by(&self, kind: &str) -> Option<Message> {
        let world = self.driver.world.borrow();
        let definition = world.definition_of(world.saga(&self.saga_id)?)?;
        let answered = |message: &&Message| {
            let key = message.envelope.idempotency_key.as_deref();
            let step_name = key.and_then(|key| key.strip_prefix(&self.saga_id)?.split(['/', '#']).nth(1));
            let step = step_name.and_then(|name| definition.step_named(name));
            step.is_some_and(|step| definition.call(step).answer(kind).is_some())
        };
        world.log.sent_by(&self.saga_id).rfind(answered).cloned()
    }
}
