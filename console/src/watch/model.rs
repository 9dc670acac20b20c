//! Participants' health and dead letters, as the API gives them.

use sagastream_proto::{Encoding, Timestamp};
use sagastream_transport::{Attempt, Origin};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Whether anything reads a participant's commands, and how far behind it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub participant: String,
    /// The consumer group that reads its commands, or last did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The group's live members. `None` where that is not known.
    pub consumers: Option<u32>,
    /// The commands that it has not handled. `None` where that is not known.
    pub lag: Option<u64>,
    /// Whether the lag was too long to count, and is an estimate.
    pub lag_is_estimate: bool,
    /// All of this in a sentence: "payment has no live consumer and a lag of 200."
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Participants {
    pub participants: Vec<Health>,
}

/// Where a dead letter lies in its owner's `.dlt` topic. In text it is `OWNER:PARTITION:OFFSET`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct LetterId {
    /// The application, or a participant.
    pub owner: String,
    pub partition: i32,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LetterStatus {
    Open,
    Replayed,
    Discarded,
}

/// A dead letter in a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LetterSummary {
    pub id: LetterId,
    pub owner: String,
    pub at: Timestamp,
    pub saga_id: Option<String>,
    pub step: Option<String>,
    /// That of the last attempt.
    pub error: String,
    pub status: LetterStatus,
}

/// A page of dead letters, newest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LetterPage {
    pub dead_letters: Vec<LetterSummary>,
    /// How many match, on all pages.
    pub total: u64,
    pub next_cursor: Option<String>,
    /// Whether there may be letters that this answer lacks. `note` then says why.
    pub partial: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// One dead letter, with the message that could not be handled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Letter {
    #[serde(flatten)]
    pub summary: LetterSummary,
    /// A record that is not a dead letter has none, and cannot be replayed. It is itself shown as the message.
    pub origin: Option<Origin>,
    pub encoding: Encoding,
    pub attempts: Vec<Attempt>,
    /// Whether `text` or `base64` is only the message's start.
    pub truncated: bool,
    /// The message, if it is UTF-8 and not protobuf.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The message, otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handled: Option<Handled>,
}

/// Who replayed or discarded a letter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handled {
    pub author: String,
    pub reason: String,
    pub at: Timestamp,
}

/// The body of a replay or a discard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Handling {
    pub author: String,
    pub reason: String,
}

impl LetterStatus {
    pub const ALL: [Self; 3] = [Self::Open, Self::Replayed, Self::Discarded];

    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Replayed => "replayed",
            Self::Discarded => "discarded",
        }
    }
}

impl fmt::Display for LetterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.owner, self.partition, self.offset)
    }
}

impl FromStr for LetterId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let mut parts = text.trim().rsplitn(3, ':');
            let offset = parts.next()?.parse().ok().filter(|&offset| offset >= 0)?;
            let partition = parts.next()?.parse().ok().filter(|&partition| partition >= 0)?;
            Some(Self { owner: parts.next()?.to_owned(), partition, offset })
        };
        read().ok_or_else(|| "a dead letter's id is OWNER:PARTITION:OFFSET, such as payment:3:17".to_owned())
    }
}

impl From<LetterId> for String {
    fn from(id: LetterId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for LetterId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
