//! What a test can expect of one saga, or ask about it.

use super::{Conversation, Message};
use crate::{Description, Saga, Status};
use sagastream_proto::Timestamp;
use std::fmt::Write;

impl Conversation {
    /// Expects that the saga has sent exactly these types of command and outcome, in this order, since the
    /// last such expectation.
    #[track_caller]
    pub fn sends(&self, kinds: &[&str]) -> &Self {
        let sent = self.driver.world.borrow_mut().log.hear(&self.saga_id);
        if sent != kinds {
            let (expected, sent) = (list(kinds.join(", ")), list(sent.join(", ")));
            self.fail(format!("expected the saga to send {expected}, but it sent {sent}"));
        }
        self
    }

    /// Expects this status, and this one of the definition's own states.
    #[track_caller]
    pub fn is(&self, status: Status, state: &str) -> &Self {
        let description = self.describe();
        if (description.status, description.state.as_deref()) != (status, Some(state)) {
            self.fail(format!("expected {status:?} in {state}, but it is {}", standing(&description)));
        }
        self
    }

    /// Expects these words as the history's latest entry.
    #[track_caller]
    pub fn notes(&self, event: &str) -> &Self {
        if self.describe().history.last().is_none_or(|entry| entry.event != event) {
            self.fail(format!("expected the history to end with {event:?}"));
        }
        self
    }

    /// Everything that the saga has sent, in order.
    pub fn sent(&self) -> Vec<Message> {
        self.driver.world.borrow().log.sent_by(&self.saga_id).cloned().collect()
    }

    /// The latest message that the saga sent.
    #[track_caller]
    pub fn last(&self) -> Message {
        let Some(message) = self.sent().pop() else { self.fail("the saga has sent nothing".into()) };
        message
    }

    /// The latest message of this type that the saga sent.
    #[track_caller]
    pub fn latest(&self, kind: &str) -> Message {
        let Some(message) = self.sent().into_iter().rfind(|message| message.envelope.kind == kind) else {
            self.fail(format!("the saga has sent no {kind}"))
        };
        message
    }

    /// What the HTTP API would say of the saga.
    #[track_caller]
    pub fn describe(&self) -> Description {
        let Some(description) = self.description() else { self.fail("there is no such saga".into()) };
        description
    }

    /// The saga as it is stored: `None` before its start and after its retention.
    pub fn saga(&self) -> Option<Saga> {
        self.driver.world.borrow().saga(&self.saga_id).cloned()
    }

    fn description(&self) -> Option<Description> {
        Some(self.driver.world.borrow().machine.describe(&self.saga_id, &self.saga()?))
    }

    #[track_caller]
    pub(super) fn fail(&self, problem: String) -> ! {
        panic!("{problem}\n\n{}", self.story())
    }

    fn story(&self) -> String {
        let Some(saga) = self.description() else {
            return format!("{} has not started, or is past its retention.\n", self.saga_id);
        };
        let since_start = |at: Timestamp| format!("{}s", at.since(saga.started_at).as_secs_f64());
        let mut story =
            format!("{} is {} after {}:\n", self.saga_id, standing(&saga), since_start(self.driver.now()));
        let width = saga.history.iter().map(|entry| entry.state.chars().count()).max().unwrap_or(0);
        for entry in &saga.history {
            let _ = writeln!(story, "{:>8}  {:width$}  {}", since_start(entry.at), entry.state, entry.event);
        }
        for awaited in &saga.waiting_for {
            let until = awaited.deadline.map(|at| format!(", until {}", since_start(at))).unwrap_or_default();
            let _ = writeln!(story, "It waits for {}{until}.", awaited.command);
        }
        story.extend(saga.problem.iter().map(|problem| format!("It needs a person: {problem}.\n")));
        story
    }
}

fn standing(description: &Description) -> String {
    format!("{:?} in {}", description.status, description.state.as_deref().unwrap_or("no state"))
}

fn list(kinds: String) -> String {
    if kinds.is_empty() { "nothing".into() } else { kinds }
}
