//! A saga in words, for people.

mod causes;
mod explanation;
mod outline;
mod payloads;
mod reasons;
mod story;

pub use explanation::{Explanation, StepPhase};
pub use outline::StepOutline;
pub use payloads::{Held, Holdings};
pub(crate) use reasons::{reason, why_no_cancel};

use crate::message_id::MessageIds;
use crate::plan::Plan;
use crate::progress::{Phase, Progress};
use crate::{Definition, Rejection, Saga, Status};
use sagastream_proto::{Intent, Timestamp};
use serde::{Deserialize, Serialize};

/// How a saga stands and how it got there. It holds nothing of any payload.
///
/// Names come from the version of the definition that the saga started with. `saga` and `state` are `None`
/// if the start has not come, or if that version is not loaded, which `problem` then says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub saga_id: String,
    /// The definition's name.
    pub saga: Option<String>,
    pub version: String,
    pub status: Status,
    /// One of the definition's own states.
    pub state: Option<String>,
    /// Why the saga turned back or was abandoned, as in its outcome.
    pub reason: Option<String>,
    /// What needs a person's attention: why the saga is parked, or has long been queued.
    pub problem: Option<String>,
    pub started_at: Timestamp,
    /// When a finished saga will be forgotten. An open incident keeps it.
    pub expires_at: Option<Timestamp>,
    pub waiting_for: Vec<Awaited>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_for_events: Vec<AwaitedEvent>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queued: Vec<Queued>,
    /// These include each effect that abandoning has left standing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub incidents: Vec<OpenIncident>,
    pub steps: Vec<StepState>,
    pub history: Vec<HistoryEntry>,
    /// How many entries a full history has lost.
    pub history_dropped: u32,
}

/// A command that has no answer yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    pub step: String,
    pub participant: String,
    pub command: String,
    pub intent: Intent,
    /// How many times the command has been sent.
    pub attempt: u16,
    /// How many times the participant has been asked what became of the step, in this wait.
    pub asked: u16,
    /// When the wait began. For an `ask`, that is when the `do` was first sent.
    pub since: Timestamp,
    /// `None` once parked.
    pub deadline: Option<Timestamp>,
}

/// An outside event that has not come yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AwaitedEvent {
    pub step: String,
    pub event: String,
    pub tries_left: u16,
    pub since: Timestamp,
    /// `None` once parked.
    pub deadline: Option<Timestamp>,
}

/// A command that is not sent yet, because its participant has enough to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queued {
    pub step: String,
    pub participant: String,
    pub command: String,
    pub since: Timestamp,
}

/// A step whose effect may differ from what the saga's course says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenIncident {
    pub step: String,
    pub what: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepState {
    pub step: String,
    pub participant: Option<String>,
    pub phase: StepPhase,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// Its place among the entries that are kept, from 1.
    pub number: u32,
    pub at: Timestamp,
    /// The saga's state after the event. Empty before the start.
    pub state: String,
    pub event: String,
    /// The number of the latest entry that sent what this one can answer, or has timed out on.
    pub caused_by: Option<u32>,
    pub sent: Vec<Sent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
}

/// A saga, and the definition that names its parts.
#[derive(Clone, Copy)]
struct Narrator<'a> {
    saga: &'a Saga,
    definition: &'a Definition,
}

impl Description {
    pub(crate) fn new(saga_id: &str, saga: &Saga, plan: Option<&Plan>, ids: MessageIds) -> Self {
        let mut description = Self {
            saga_id: saga_id.into(),
            saga: None,
            version: saga.version.to_string(),
            status: saga.status(),
            state: None,
            reason: None,
            problem: None,
            started_at: saga.history.started_at,
            expires_at: saga.expires_at(),
            waiting_for: Vec::new(),
            waiting_for_events: Vec::new(),
            queued: Vec::new(),
            incidents: Vec::new(),
            steps: Vec::new(),
            history: Vec::new(),
            history_dropped: saga.history.dropped,
        };
        let Some(plan @ Plan { definition, .. }) = plan else {
            return Self {
                problem: Some(Rejection::UnknownVersion(saga.version).to_string()),
                ..description
            };
        };
        let narrator = Narrator { saga, definition };
        for (step, progress) in saga.numbered() {
            description.add_step(narrator, step, progress);
            description.steps.push(narrator.step_state(step, progress, plan.skips(step, &saga.payload)));
        }
        let problems: Vec<_> = saga.numbered().flat_map(|(step, _)| narrator.problems(step)).collect();
        Self {
            saga: saga.has_started().then(|| definition.name.clone()),
            state: narrator.state(saga.position()).map(Into::into),
            reason: reason(saga, definition),
            problem: (!problems.is_empty()).then(|| problems.join(". ")),
            history: narrator.history(ids),
            ..description
        }
    }

    pub(crate) fn explain(&self, saga: &Saga, plan: Option<&Plan>, now: Timestamp) -> Explanation {
        match plan {
            Some(Plan { definition, .. }) => Narrator { saga, definition }.explain(self, now),
            None => Explanation {
                situation: vec![format!("Nothing can be told: {}.", Rejection::UnknownVersion(saga.version))],
                advice: vec!["Run an instance with that version's file.".into()],
            },
        }
    }

    fn add_step(&mut self, narrator: Narrator<'_>, index: u8, progress: &Progress) {
        let rules = narrator.definition.step(index);
        let (step, deadline) = (rules.name.clone(), progress.deadline());
        let participant = || narrator.participant(index).into();
        self.incidents
            .extend(narrator.incidents(index).map(|what| OpenIncident { step: step.clone(), what }));
        match (progress.phase, &rules.wait) {
            (Phase::Awaiting(wait), _) => {
                let (intent, attempt) = (wait.errand.intent(), wait.attempt);
                let command = narrator.command(index, intent).into();
                let participant = participant();
                let since = narrator.awaited_since(index, wait);
                let asked = if intent == Intent::Ask { progress.commands_sent - wait.after } else { 0 };
                self.waiting_for.push(Awaited {
                    step,
                    participant,
                    command,
                    intent,
                    attempt,
                    asked,
                    since,
                    deadline,
                });
            }
            (Phase::Listening, Some(wait)) => {
                let tries_left = wait.tries.saturating_sub(progress.key.generation).max(1);
                let (event, since) = (wait.event.clone(), narrator.listening_since(index));
                self.waiting_for_events.push(AwaitedEvent { step, event, tries_left, since, deadline });
            }
            (Phase::Queued { since, .. }, _) => {
                let command = narrator.command(index, Intent::Do).into();
                self.queued.push(Queued { step, participant: participant(), command, since });
            }
            _ => {}
        }
    }
}
