//! A saga in words, for people.

use crate::definition::Answer;
use crate::history::{Entry, Event, Misfit, Sequel};
use crate::saga::{Life, Obstacle, Position, Timer, Wait};
use crate::{Definition, Rejection, Saga, Status};
use sagastream_proto::{Intent, Timestamp};
use serde::Serialize;

/// How a saga stands and how it got there. It holds nothing of the payload.
///
/// Names come from the version of the definition that the saga started with. If that is not loaded,
/// `saga` and `state` are `None`, the lists are empty and `problem` says so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub saga_id: String,
    /// The definition's name.
    pub saga: Option<String>,
    pub version: String,
    pub status: Status,
    /// One of the definition's own states.
    pub state: Option<String>,
    /// Why the saga turned back, as in its outcome.
    pub reason: Option<String>,
    /// What needs a person's attention: why the saga is parked.
    pub problem: Option<String>,
    pub started_at: Timestamp,
    /// When a finished saga will be forgotten.
    pub expires_at: Option<Timestamp>,
    pub waiting_for: Vec<Awaited>,
    pub history: Vec<HistoryEntry>,
    /// How many entries a full history has lost.
    pub history_dropped: u32,
}

/// A command that has no answer yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Awaited {
    pub step: String,
    pub participant: String,
    pub command: String,
    pub intent: Intent,
    /// How many times the command has been sent.
    pub attempt: u16,
    /// `None` once parked.
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HistoryEntry {
    pub at: Timestamp,
    /// The saga's state after the event.
    pub state: String,
    pub event: String,
}

impl Description {
    pub(crate) fn new(saga_id: &str, saga: &Saga, definition: Option<&Definition>) -> Self {
        let bare = Self {
            saga_id: saga_id.into(),
            saga: None,
            version: saga.version.to_string(),
            status: saga.status(),
            state: None,
            reason: None,
            problem: None,
            started_at: saga.history.started_at,
            expires_at: if let Life::Ended { expires_at } = saga.life { Some(expires_at) } else { None },
            waiting_for: Vec::new(),
            history: Vec::new(),
            history_dropped: saga.history.dropped,
        };
        let Some(definition) = definition else {
            return Self { problem: Some(Rejection::UnknownVersion(saga.version).to_string()), ..bare };
        };
        let narrator = Narrator { saga, definition };
        Self {
            saga: Some(definition.name.clone()),
            state: Some(narrator.state(saga.position())),
            reason: saga.reason(definition),
            problem: saga.waits().find_map(|(step, wait)| narrator.problem(step, wait)),
            waiting_for: saga.waits().map(|(step, wait)| narrator.awaited(step, wait)).collect(),
            history: narrator.history(),
            ..bare
        }
    }
}

struct Narrator<'a> {
    saga: &'a Saga,
    definition: &'a Definition,
}

impl Narrator<'_> {
    fn state(&self, position: Position) -> String {
        match position {
            Position::Doing(step) => self.definition.step(step).state.clone(),
            Position::Undoing(step) => {
                self.definition.call(step).undo.iter().map(|undo| &*undo.state).collect()
            }
            Position::Ended => self.saga.ending(self.definition).state.clone(),
        }
    }

    fn participant(&self, step: u8) -> &str {
        &self.definition.call(step).participant
    }

    fn command(&self, step: u8, intent: Intent) -> &str {
        self.definition.call(step).command(intent).0
    }

    fn reply(&self, step: u8, answer: Answer) -> &str {
        self.definition.call(step).reply_type(answer).unwrap_or_default()
    }

    fn awaited(&self, step: u8, Wait { intent, attempt, timer }: Wait) -> Awaited {
        Awaited {
            step: self.definition.step(step).name.clone(),
            participant: self.participant(step).into(),
            command: self.command(step, intent).into(),
            intent,
            attempt,
            deadline: timer.deadline(),
        }
    }

    fn problem(&self, step: u8, Wait { intent, attempt, timer }: Wait) -> Option<String> {
        let Timer::Parked(obstacle) = timer else { return None };
        let (participant, command) = (self.participant(step), self.command(step, intent));
        Some(match obstacle {
            Obstacle::Silence => {
                format!(
                    "{participant} has not settled {command} by attempt {attempt}; the saga goes on when it does"
                )
            }
            Obstacle::Expired => {
                format!("{participant} answered Expired to {command}: it cannot tell what became of the step")
            }
        })
    }

    fn history(&self) -> Vec<HistoryEntry> {
        let history = &self.saga.history;
        let last_act = history.entries.iter().position(|entry| entry.position == Position::Ended);
        let entries = history.entries.iter().enumerate().map(|(index, entry)| HistoryEntry {
            at: history.time_of(entry),
            state: self.state(entry.position),
            event: self.sentence(entry, Some(index) == last_act),
        });
        entries.collect()
    }

    fn sentence(&self, entry: &Entry, published: bool) -> String {
        let mut clauses = vec![self.event(entry.event)];
        for &(step, intent) in &entry.sent {
            clauses.push(format!("sent {} to {}", self.command(step, intent), self.participant(step)));
        }
        if published {
            clauses.push(format!("published {}", self.saga.ending(self.definition).event));
        }
        clauses.join("; ")
    }

    fn event(&self, event: Event) -> String {
        match event {
            Event::Started => "started".into(),
            Event::Answered { step, answer } => {
                let sequel = if answer == Answer::Expired { "; parked" } else { "" };
                format!("{} answered {}{sequel}", self.participant(step), self.reply(step, answer))
            }
            Event::Ignored { step, answer, why } => {
                let why = match why {
                    Misfit::Duplicate => "a duplicate",
                    Misfit::NotAwaited => "not awaited",
                    Misfit::WrongTopic => "it came on another participant's topic",
                    Misfit::WrongCommand => "it is no answer to the command that its causationId names",
                    Misfit::Ambiguous => "it has no causationId, and several steps have its type",
                };
                format!("ignored {}: {why}", self.reply(step, answer))
            }
            Event::IgnoredStranger => "ignored a reply: its causationId is no command of this saga".into(),
            Event::TimedOut { step, intent, then } => {
                let what = match then {
                    Sequel::Renewed => "fell due while the processor was away; gave it a fresh deadline",
                    Sequel::Resent | Sequel::TurnedBack => "timed out",
                    Sequel::Parked => "timed out; parked",
                };
                format!("{} {what}", self.command(step, intent))
            }
        }
    }
}
