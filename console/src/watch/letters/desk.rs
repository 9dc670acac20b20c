//! Listing, showing, replaying and discarding dead letters. Every method blocks.

use super::index::{Index, MAX_LETTERS, Search};
use super::record::{Mark, Opened};
use crate::watch::model::{Handled, Handling, Letter, LetterId, LetterPage, LetterStatus};
use crate::watch::tail::record_at;
use sagastream_processor::{Line, Logged, Machine, Outgoing, Sagas, Unanswered};
use sagastream_proto::{Timestamp, TraceParent, topics};
use sagastream_transport::Origin;
use std::collections::BTreeMap;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Unsigned(String),
    #[error("no dead letter has this id: check it, or its topic's retention has passed")]
    Unknown,
    #[error("{0}")]
    Refused(String),
    #[error("this instance is still reading the dead letters: try again in a moment")]
    Behind,
    #[error("the dead letters are out of reach, so try again: {0}")]
    Kafka(#[from] Unanswered),
}

/// An index that has just been refreshed.
pub(super) struct Desk<'a> {
    pub line: &'a mut Line,
    pub index: &'a Index,
    pub is_whole: bool,
    pub app: &'a str,
    pub sagas: &'a Sagas,
    pub owners: &'a [String],
}

/// The record that a letter was made from.
struct Source {
    key: Vec<u8>,
    value: Vec<u8>,
    trace: Option<TraceParent>,
}

impl Desk<'_> {
    pub(super) fn list(&mut self, search: Search) -> Result<LetterPage, Fault> {
        if search.owner.as_ref().is_some_and(|owner| !self.owners.contains(owner)) {
            return Err(Fault::Malformed(format!("`owner` must be one of {}", self.owners.join(", "))));
        }
        let (limit, mut unread) = (search.limit, self.index.unread().clone());
        unread.retain(|owner, _| search.owner.as_ref().is_none_or(|wanted| wanted == owner));
        let (total, mut found) = self.index.find(&Search { limit: limit + 1, ..search });
        let has_more = found.len() > limit;
        found.truncate(limit);
        let last = found.last().filter(|_| has_more);
        let next_cursor = last.map(|((at, id), _)| format!("{}:{id}", at.millis()));

        // One read brings the neighbours too.
        let mut wanted: BTreeMap<_, _> =
            found.iter().map(|((_, id), status)| (id.clone(), *status)).collect();
        let mut summaries = BTreeMap::new();
        while let Some(first) = wanted.keys().next().cloned() {
            let topic = topics::dead_letters(&first.owner);
            let read = self.line.read(&topic, first.partition, first.offset, |record| {
                if let Some((id, status)) =
                    wanted.remove_entry(&LetterId { offset: record.offset, ..first.clone() })
                {
                    summaries.insert(id.clone(), Opened::read(record).summary(id, status));
                }
            });
            wanted.remove(&first);
            if let Err(error) = read {
                wanted.retain(|id, _| (&id.owner, id.partition) != (&first.owner, first.partition));
                unread.insert(first.owner, error);
            }
        }
        let dead_letters = found.iter().filter_map(|((_, id), _)| summaries.remove(id)).collect();
        let unread =
            unread.iter().map(|(owner, why)| format!("the dead letters of {owner} are out of reach: {why}"));
        let mut gaps: Vec<_> = unread.collect();
        if !self.is_whole {
            gaps.push(Fault::Behind.to_string());
        } else if self.index.has_forgotten() {
            gaps.push(format!("only the newest {MAX_LETTERS} dead letters are listed and counted"));
        }
        let note = (!gaps.is_empty()).then(|| gaps.join("; "));
        Ok(LetterPage { dead_letters, total, next_cursor, partial: note.is_some(), note })
    }

    pub(super) fn show(&mut self, id: LetterId) -> Result<Letter, Fault> {
        let letter = self.open(&id)?;
        let mark = self.mark(&id, &letter)?;
        Ok(letter.into_letter(id, mark))
    }

    /// The whole message.
    pub(super) fn original(&mut self, id: &LetterId) -> Result<Vec<u8>, Fault> {
        let letter = self.open(id)?;
        let source = if letter.truncated { self.source(id, &letter)? } else { None };
        Ok(source.map_or(letter.message, |source| source.value))
    }

    /// A replay is written before its mark. So a crash between the two leaves the letter open, and a second replay
    /// is a duplicate, which does no harm.
    pub(super) fn handle(
        &mut self,
        id: LetterId,
        status: LetterStatus,
        by: Handling,
    ) -> Result<Letter, Fault> {
        let letter = self.open(&id)?;
        if let Some(Mark { status, handled: Handled { author, at, .. }, .. }) = self.mark(&id, &letter)? {
            return Err(Fault::Refused(format!(
                "{author} has already {} this letter, at {at}",
                status.name()
            )));
        }
        if status == LetterStatus::Replayed {
            self.replay(&id, &letter)?;
        }
        let handled = Handled { author: by.author, reason: by.reason, at: Timestamp::now() };
        let mark = Mark { status, letter_at: letter.at, handled };
        let value = serde_json::to_vec(&mark).expect("a mark has only text");
        let (topic, key) = (topics::handled(self.app), id.to_string().into());
        self.line.append(&Outgoing { topic, key, value, ..Outgoing::default() })?;
        Ok(letter.into_letter(id, Some(mark)))
    }

    fn replay(&mut self, id: &LetterId, letter: &Opened) -> Result<(), Fault> {
        let refused = |why: &str| Fault::Refused(format!("{why}, so it cannot be replayed: discard it"));
        let origin =
            letter.origin.as_ref().ok_or_else(|| refused("this record does not say where it came from"))?;
        let Source { key, value, trace } = match self.source(id, letter)? {
            Some(source) => source,
            None if self.is_own_input(&id.owner, &origin.topic) => Source {
                key: letter.saga_id.clone().unwrap_or_default().into(),
                value: letter.message.clone(),
                trace: None,
            },
            None => {
                return Err(refused(&format!(
                    "nothing shows that {} read this from {}",
                    id.owner, origin.topic
                )));
            }
        };
        let (topic, partition) = (origin.topic.clone(), Some(origin.partition));
        self.line.append(&Outgoing { topic, partition, key, value, encoding: letter.encoding, trace })?;
        Ok(())
    }

    /// Only there is a letter taken at its word. A participant writes its own letters, and must not have the
    /// processor write what it has made up to a topic that others believe.
    fn is_own_input(&self, owner: &str, topic: &str) -> bool {
        if owner == self.app {
            return self.sagas.input_topics().iter().any(|input| input == topic);
        }
        topic == topics::commands(owner)
    }

    fn is_outcome(&self, topic: &str) -> bool {
        self.sagas.machine().output_topics().iter().any(|output| output == topic)
            && topic != topics::alerts(self.app)
            && self.owners.iter().all(|owner| topics::commands(owner) != topic)
    }

    /// `None` if it is gone or is not the owner's to read, and the letter has all of its value.
    fn source(&mut self, id: &LetterId, letter: &Opened) -> Result<Option<Source>, Fault> {
        let Some(Origin { topic, partition, offset }) = &letter.origin else { return Ok(None) };
        // A participant may follow topics that no definition names, but none of the processor's own.
        let is_foreign = !topic.starts_with(&format!("{}.", self.app)) && !letter.truncated;
        let may_read = self.is_own_input(&id.owner, topic)
            || (id.owner != self.app && (self.is_outcome(topic) || is_foreign));
        let is_same = |value: &[u8]| {
            if letter.truncated { value.starts_with(&letter.message) } else { value == letter.message }
        };
        let read = |record: Logged<'_>| Source {
            key: record.key.into(),
            value: record.value.unwrap_or_default().into(),
            trace: record.trace(),
        };
        let source = if may_read { record_at(self.line, topic, *partition, *offset, read)? } else { None };
        if source.as_ref().is_some_and(|source| !is_same(&source.value)) {
            return Err(Fault::Refused(format!(
                "offset {offset} of partition {partition} of {topic} holds another message than the letter says: \
                 have its sender send it again, and discard the letter"
            )));
        }
        if source.is_none() && letter.truncated {
            return Err(Fault::Refused(format!(
                "the letter has only the start of its message, and the whole is not to be had at offset {offset} of \
                 partition {partition} of {topic}: have its sender send it again, and discard the letter"
            )));
        }
        Ok(source)
    }

    fn open(&mut self, id: &LetterId) -> Result<Opened, Fault> {
        if !self.owners.contains(&id.owner) {
            return Err(Fault::Unknown);
        }
        record_at(self.line, &topics::dead_letters(&id.owner), id.partition, id.offset, Opened::read)?
            .ok_or(Fault::Unknown)
    }

    fn mark(&mut self, id: &LetterId, letter: &Opened) -> Result<Option<Mark>, Fault> {
        let Some(offset) = self.index.mark_offset(id, letter.at) else {
            return if self.is_whole { Ok(None) } else { Err(Fault::Behind) };
        };
        let read = |record: Logged<'_>| serde_json::from_slice(record.value?).ok();
        record_at(self.line, &topics::handled(self.app), 0, offset, read)?
            .flatten()
            .map(Some)
            .ok_or(Fault::Behind)
    }
}
