//! Any number of alerts and dead letters, as a few groups with a few examples each.

use crate::watch::letters::Opened;
use crate::watch::model::LetterId;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sagastream_proto::Timestamp;
use sagastream_topology::{Alert, AlertKind};
use serde::{Deserialize, Serialize};

const MAX_GROUPS: usize = 20;
const MAX_EXAMPLES: usize = 3;
const MAX_ATTEMPTS: usize = 20;
const MAX_ATTEMPT_BYTES: usize = 200;
const MAX_CAUSE_BYTES: usize = 80;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Parked,
    Incident,
    QueuedLong,
    DeadLetter,
}

/// What a group is about. While one subject keeps coming, it is one storm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Subject {
    pub kind: Kind,
    /// The definition's name.
    pub saga: Option<String>,
    /// A dead letter's.
    pub owner: Option<String>,
    pub step: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Group {
    #[serde(flatten)]
    pub subject: Subject,
    pub participant: Option<String>,
    pub cause: String,
    pub what: Option<String>,
    pub count: u64,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    /// The console's list of them.
    pub url: String,
    pub examples: Vec<Example>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Example {
    pub saga_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter: Option<LetterId>,
    pub error: String,
    pub attempts: Vec<Attempt>,
    pub url: String,
    pub payload_url: String,
}

/// A command that was sent, or a failure to handle a message.
#[derive(Serialize)]
pub(super) struct Attempt {
    pub at: Timestamp,
    pub what: String,
}

#[derive(Default, Serialize)]
pub(super) struct Digest {
    /// With those for whose group there was no room.
    pub total: u64,
    pub groups: Vec<Group>,
}

impl Digest {
    /// `one` is a group of one.
    pub(super) fn add(&mut self, mut one: Group) {
        self.total += 1;
        // Errors that all differ must leave room for other subjects.
        let kin = self.groups.iter().filter(|group| group.subject == one.subject).count();
        let find = |groups: &[Group], one: &Group| {
            groups.iter().position(|it| it.subject == one.subject && it.cause == one.cause)
        };
        if kin >= MAX_GROUPS / 4 && find(&self.groups, &one).is_none() {
            (one.cause, one.what) = ("other causes".into(), None);
        }
        match find(&self.groups, &one) {
            Some(index) => {
                let group = &mut self.groups[index];
                group.count += 1;
                (group.first_at, group.last_at) =
                    (group.first_at.min(one.first_at), group.last_at.max(one.last_at));
                group.examples.extend(one.examples.into_iter().take(MAX_EXAMPLES - group.examples.len()));
            }
            None if self.groups.len() < MAX_GROUPS => self.groups.push(one),
            None => {}
        }
    }
}

impl Group {
    pub(super) fn of_alert(alert: Alert, console: &str) -> Self {
        let kind = match alert.kind {
            AlertKind::Parked => Kind::Parked,
            AlertKind::Incident => Kind::Incident,
            AlertKind::QueuedLong => Kind::QueuedLong,
        };
        let (id, cause) = (escape(&alert.saga_id), alert.cause.map_or("", |cause| cause.name()));
        let (saga, step) = (escape(&alert.saga), escape(alert.step.as_deref().unwrap_or_default()));
        let example = Example {
            url: format!("{console}/sagas/{id}"),
            payload_url: format!("{console}/api/v1/sagas/{id}/payloads"),
            saga_id: Some(alert.saga_id),
            dead_letter: None,
            error: alert.error,
            attempts: attempts(alert.attempts.into_iter().map(|sent| (sent.at, sent.command))),
        };
        Self {
            subject: Subject { kind, saga: Some(alert.saga), owner: None, step: alert.step },
            participant: alert.participant,
            cause: cause.into(),
            what: alert.what,
            count: 1,
            first_at: alert.at,
            last_at: alert.at,
            url: format!("{console}/sagas?saga={saga}&step={step}&cause={cause}"),
            examples: vec![example],
        }
    }

    pub(super) fn of_letter(id: LetterId, letter: Opened, console: &str) -> Self {
        let (owner, path) = (id.owner.clone(), escape(&id.to_string()));
        Self {
            url: format!("{console}/dead-letters?owner={}", escape(&owner)),
            subject: Subject { kind: Kind::DeadLetter, saga: None, owner: Some(owner), step: letter.step },
            participant: None,
            cause: gist(&letter.error),
            what: None,
            count: 1,
            first_at: letter.at,
            last_at: letter.at,
            examples: vec![Example {
                saga_id: letter.saga_id,
                dead_letter: Some(id),
                error: letter.error,
                attempts: attempts(letter.attempts.into_iter().map(|failure| (failure.at, failure.error))),
                url: format!("{console}/dead-letters/{path}"),
                payload_url: format!("{console}/api/v1/dead-letters/{path}/original"),
            }],
        }
    }
}

fn attempts(all: impl Iterator<Item = (Timestamp, String)>) -> Vec<Attempt> {
    let each = all
        .map(|(at, what)| Attempt { at, what: what[..what.floor_char_boundary(MAX_ATTEMPT_BYTES)].into() });
    each.take(MAX_ATTEMPTS).collect()
}

/// The start of an error, without the ids and numbers by which one letter's differs from the next.
fn gist(error: &str) -> String {
    let words = error
        .split_whitespace()
        .map(|word| if word.contains(|it: char| it.is_ascii_digit()) { "…" } else { word });
    let gist = Vec::from_iter(words).join(" ");
    gist[..gist.floor_char_boundary(MAX_CAUSE_BYTES)].into()
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, SEGMENT).to_string()
}
