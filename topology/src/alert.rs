//! What a person is told when a saga needs one.

use crate::history::{Act, Event};
use crate::{Cause, Definition, Description, Saga, Tally};
use sagastream_proto::{Intent, Timestamp};
use serde::{Deserialize, Serialize};

/// An alert keeps a step's first attempt and its latest ones.
const MAX_ATTEMPTS: usize = 20;

/// A record of the topic `<app>.alerts`, where it is JSON. It holds nothing of any payload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    pub kind: AlertKind,
    pub at: Timestamp,
    pub saga_id: String,
    pub saga: String,
    pub step: Option<String>,
    pub participant: Option<String>,
    pub cause: Option<Cause>,
    /// The cause, as a sentence that holds for every saga with this step and cause.
    pub what: Option<String>,
    /// What is wrong with this saga, and what a person can do.
    pub error: String,
    pub attempts: Vec<Sending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    Parked,
    Incident,
    QueuedLong,
}

/// One of a step's commands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sending {
    pub at: Timestamp,
    pub command: String,
    pub intent: Intent,
}

impl AlertKind {
    /// Each with what the machine tallies for it, the most pressing first.
    pub const ALL: [(Self, Tally); 3] = [
        (Self::Parked, Tally::Parked),
        (Self::Incident, Tally::IncidentOpened),
        (Self::QueuedLong, Tally::QueuedLong),
    ];
}

impl Alert {
    pub(crate) fn new(
        kind: AlertKind,
        description: Description,
        saga: &Saga,
        definition: &Definition,
        at: Timestamp,
    ) -> Option<Self> {
        let mut latest = saga.history.entries.iter().rev();
        let named = match kind {
            AlertKind::Parked => None,
            AlertKind::Incident => latest.flat_map(|entry| &entry.acts).find_map(|act| match *act {
                Act::Opened(step, _) => Some(step),
                _ => None,
            }),
            AlertKind::QueuedLong => latest.find_map(|entry| match entry.event {
                Event::QueuedLong { step } => Some(step),
                _ => None,
            }),
        };
        let (standing, step) = saga.standing()?.about(saga, named);
        let (label, saga_id) = (standing.label(definition), &*description.saga_id);
        let incidents = description.incidents.into_iter().map(|incident| incident.what);
        let mut faults: Vec<_> = incidents
            .filter(|what| !description.problem.as_ref().is_some_and(|it| it.contains(what)))
            .collect();
        faults.extend(description.problem);
        Some(Self {
            kind,
            at,
            saga_id: saga_id.into(),
            saga: label.saga,
            step: label.step,
            participant: label.participant,
            cause: label.cause,
            what: label.what,
            error: faults.join(". "),
            attempts: step.map(|step| sendings(saga, definition, step)).unwrap_or_default(),
        })
    }
}

fn sendings(saga: &Saga, definition: &Definition, step: u8) -> Vec<Sending> {
    let acts = saga.history.entries.iter().flat_map(|entry| entry.acts.iter().map(move |act| (entry, act)));
    let mut sendings: Vec<_> = acts
        .filter_map(|(entry, act)| match *act {
            Act::Sent(sent, intent) if sent == step => {
                let command = definition.call(step).command(intent).0.into();
                Some(Sending { at: saga.history.time_of(entry), command, intent })
            }
            _ => None,
        })
        .collect();
    if sendings.len() > MAX_ATTEMPTS {
        sendings.drain(1..=sendings.len() - MAX_ATTEMPTS);
    }
    sendings
}
