//! What a record of a `.dlt` topic says, and the mark that a handled one gets.

use crate::watch::model::{Handled, Letter, LetterId, LetterStatus, LetterSummary};
use base64::prelude::{BASE64_STANDARD, Engine};
use sagastream_processor::Logged;
use sagastream_proto::{Encoding, Timestamp};
use sagastream_transport::{Attempt, DeadLetter, Origin};
use serde::{Deserialize, Serialize};

/// The most that a list shows of an error, a saga id or a step. Any participant may have written them.
const MAX_SUMMARY_BYTES: usize = 500;

pub(in crate::watch) struct Opened {
    pub at: Timestamp,
    pub saga_id: Option<String>,
    pub step: Option<String>,
    pub error: String,
    pub origin: Option<Origin>,
    pub encoding: Encoding,
    pub attempts: Vec<Attempt>,
    pub truncated: bool,
    pub message: Vec<u8>,
}

/// The value under a letter's id in the topic `<app>.handled`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Mark {
    pub status: LetterStatus,
    /// Tells the letter from a later one with the same id, in a topic that was made anew.
    pub letter_at: Timestamp,
    #[serde(flatten)]
    pub handled: Handled,
}

impl Opened {
    /// A record that is no dead letter is taken as its own message.
    pub(in crate::watch) fn read(record: Logged<'_>) -> Self {
        let value = record.value.unwrap_or_default();
        Self::parse(record.at, value).unwrap_or_else(|fault| Self {
            at: record.at,
            saga_id: None,
            step: None,
            error: cut(&format!("this record is not a dead letter: {fault}")),
            origin: None,
            encoding: Encoding::Json,
            attempts: Vec::new(),
            truncated: false,
            message: value.into(),
        })
    }

    fn parse(at: Timestamp, value: &[u8]) -> Result<Self, String> {
        let letter: DeadLetter = serde_json::from_slice(value).map_err(|error| error.to_string())?;
        let message = BASE64_STANDARD.decode(&letter.original);
        Ok(Self {
            at,
            saga_id: letter.saga_id.as_deref().map(cut),
            step: letter.step.as_deref().map(cut),
            error: cut(letter.attempts.last().map_or("no error was given", |attempt| &attempt.error)),
            origin: Some(letter.origin),
            encoding: letter.encoding,
            attempts: letter.attempts,
            truncated: letter.truncated,
            message: message.map_err(|_| "`original` is not base64")?,
        })
    }

    pub(super) fn summary(&self, id: LetterId, status: LetterStatus) -> LetterSummary {
        let (saga_id, step, error) = (self.saga_id.clone(), self.step.clone(), self.error.clone());
        LetterSummary { owner: id.owner.clone(), id, at: self.at, saga_id, step, error, status }
    }

    pub(super) fn into_letter(self, id: LetterId, mark: Option<Mark>) -> Letter {
        let text = str::from_utf8(&self.message).ok().filter(|_| self.encoding == Encoding::Json);
        Letter {
            summary: self.summary(id, mark.as_ref().map_or(LetterStatus::Open, |mark| mark.status)),
            base64: text.is_none().then(|| BASE64_STANDARD.encode(&self.message)),
            text: text.map(Into::into),
            origin: self.origin,
            encoding: self.encoding,
            attempts: self.attempts,
            truncated: self.truncated,
            handled: mark.map(|mark| mark.handled),
        }
    }
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_SUMMARY_BYTES)].into()
}
