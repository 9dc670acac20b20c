//! Where each dead letter lies, in 24 bytes a letter. The letters themselves stay in Kafka.

use super::record::{Mark, Opened};
use crate::watch::model::{LetterId, LetterStatus};
use crate::watch::tail::Tail;
use sagastream_processor::{Line, Logged, Unanswered};
use sagastream_proto::{Timestamp, topics};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::time::{Duration, Instant};

/// Beyond this many, the oldest are no longer listed or counted.
pub(super) const MAX_LETTERS: usize = 250_000;

#[derive(Default)]
pub(super) struct Index {
    tail: Tail,
    /// By owner and partition.
    shelves: BTreeMap<String, BTreeMap<i32, Shelf>>,
    /// The owners whose letters the last refresh could not all read, and why.
    unread: BTreeMap<String, Unanswered>,
    len: usize,
    hasher: RandomState,
}

/// One partition of a `.dlt` topic.
#[derive(Default)]
struct Shelf {
    entries: VecDeque<Entry>,
    /// By the letter's offset.
    marks: BTreeMap<i64, Marked>,
    /// The offset of the last letter that there was no room for.
    forgotten: Option<i64>,
}

struct Entry {
    offset: i64,
    at: Timestamp,
    saga_hash: u64,
}

struct Marked {
    status: LetterStatus,
    letter_at: Timestamp,
    /// Of the mark itself.
    offset: i64,
}

/// A letter's place in the order of a list.
pub(super) type Place = (Timestamp, LetterId);

pub(super) struct Search {
    pub owner: Option<String>,
    pub saga_id: Option<String>,
    pub status: Option<LetterStatus>,
    pub before: Option<Place>,
    pub limit: usize,
}

impl Index {
    /// Takes in the new marks, and the new letters of those `owners` whose topic can be read. False if that
    /// takes longer than `patience`.
    pub(super) fn refresh(
        &mut self,
        line: &mut Line,
        handled: &str,
        owners: &[String],
        patience: Duration,
    ) -> Result<bool, Unanswered> {
        let mut deadline = Instant::now() + patience;
        let spans = line.spans(&[handled.into()])?.concat();
        let Self { tail, shelves, .. } = self;
        let mut is_whole = tail.follow(line, handled, &spans, deadline, |_, mark| note(shelves, &mark))?;
        self.unread.clear();
        for owner in owners {
            match self.read_on(line, owner, deadline) {
                Ok(is_read) => is_whole &= is_read,
                Err(why) => {
                    self.unread.insert(owner.clone(), why);
                    // The failure may have used up the others' time.
                    deadline = Instant::now() + patience;
                }
            }
        }
        Ok(is_whole)
    }

    fn read_on(&mut self, line: &mut Line, owner: &str, deadline: Instant) -> Result<bool, Unanswered> {
        let topic = topics::dead_letters(owner);
        let spans = line.spans(std::slice::from_ref(&topic))?.concat();
        for (&partition, shelf) in self.shelves.entry(owner.into()).or_default() {
            self.len -= shelf.trim(spans.get(partition as usize).unwrap_or(&(0..0)));
        }
        // Its shelves are empty now, so it is read from its start if it comes back.
        if spans.is_empty() {
            self.tail.forget(&topic);
        }
        let mut tail = std::mem::take(&mut self.tail);
        let followed = tail.follow(line, &topic, &spans, deadline, |at, it| self.add(owner, at, it));
        self.tail = tail;
        followed
    }

    pub(super) fn unread(&self) -> &BTreeMap<String, Unanswered> {
        &self.unread
    }

    fn add(&mut self, owner: &str, partition: i32, record: Logged<'_>) {
        let (offset, at) = (record.offset, record.at);
        let saga_hash = self.hasher.hash_one(Opened::read(record).saga_id.as_deref());
        let Some(shelves) = self.shelves.get_mut(owner) else { return };
        shelves.entry(partition).or_default().entries.push_back(Entry { offset, at, saga_hash });
        self.len += 1;
        if self.len > MAX_LETTERS
            && let Some(fullest) =
                self.shelves.values_mut().flat_map(BTreeMap::values_mut).max_by_key(|it| it.entries.len())
        {
            fullest.forgotten = fullest.entries.pop_front().map(|entry| entry.offset);
            self.len -= 1;
        }
    }

    /// Whether Kafka still has letters that there was no room for.
    pub(super) fn has_forgotten(&self) -> bool {
        self.shelves.values().flat_map(BTreeMap::values).any(|shelf| shelf.forgotten.is_some())
    }

    /// `None` if the owner's letters could not be read.
    pub(super) fn open(&self, owner: &str) -> Option<u64> {
        let shelves = self.shelves.get(owner).into_iter().flat_map(BTreeMap::values);
        let statuses = shelves.flat_map(|shelf| shelf.entries.iter().map(|entry| shelf.status(entry)));
        let open = statuses.filter(|&status| status == LetterStatus::Open);
        (!self.unread.contains_key(owner)).then(|| open.count() as u64)
    }

    /// Where in `<app>.handled` the mark of the letter with this id and time is.
    pub(super) fn mark_offset(&self, id: &LetterId, at: Timestamp) -> Option<i64> {
        Some(self.shelves.get(&id.owner)?.get(&id.partition)?.mark(id.offset, at)?.offset)
    }

    /// How many letters match, and the newest of those that come after the search's cursor.
    pub(super) fn find(&self, search: &Search) -> (u64, Vec<(Place, LetterStatus)>) {
        let saga_hash = search.saga_id.as_deref().map(|id| self.hasher.hash_one(Some(id)));
        let before = search.before.as_ref().map(|(at, id)| (*at, &id.owner, id.partition, id.offset));
        let owners =
            self.shelves.iter().filter(|(it, _)| search.owner.as_ref().is_none_or(|owner| owner == *it));
        let (mut total, mut newest) = (0, BinaryHeap::new());
        for (owner, (&partition, shelf)) in
            owners.flat_map(|(owner, all)| all.iter().map(move |it| (owner, it)))
        {
            for entry in
                shelf.entries.iter().rev().filter(|it| saga_hash.is_none_or(|hash| hash == it.saga_hash))
            {
                if search.status.is_some_and(|wanted| wanted != shelf.status(entry)) {
                    continue;
                }
                total += 1;
                let place = (entry.at, owner, partition, entry.offset);
                let has_room =
                    newest.len() < search.limit || newest.peek().is_some_and(|Reverse((it, _))| *it < place);
                if has_room && before.is_none_or(|before| place < before) {
                    newest.push(Reverse((place, shelf.status(entry))));
                    if newest.len() > search.limit {
                        newest.pop();
                    }
                }
            }
        }
        let found =
            newest.into_sorted_vec().into_iter().map(|Reverse(((at, owner, partition, offset), status))| {
                ((at, LetterId { owner: owner.clone(), partition, offset }), status)
            });
        (total, found.collect())
    }
}

/// A mark may come before its letter has been read.
fn note(shelves: &mut BTreeMap<String, BTreeMap<i32, Shelf>>, record: &Logged<'_>) {
    let Ok(id) = String::from_utf8_lossy(record.key).parse::<LetterId>() else { return };
    let marks = &mut shelves.entry(id.owner).or_default().entry(id.partition).or_default().marks;
    match record.value.and_then(|value| serde_json::from_slice(value).ok()) {
        Some(Mark { status, letter_at, .. }) => {
            marks.insert(id.offset, Marked { status, letter_at, offset: record.offset })
        }
        None => marks.remove(&id.offset),
    };
}

impl Shelf {
    /// Drops what Kafka no longer has, and says how many letters that was.
    fn trim(&mut self, span: &Range<i64>) -> usize {
        let before = self.entries.len();
        if self.entries.back().is_some_and(|last| !span.contains(&last.offset)) {
            self.entries = VecDeque::new();
        }
        self.entries.drain(..self.entries.partition_point(|entry| entry.offset < span.start));
        self.marks = self.marks.split_off(&span.start);
        self.forgotten = self.forgotten.filter(|offset| span.contains(offset));
        before - self.entries.len()
    }

    fn mark(&self, offset: i64, at: Timestamp) -> Option<&Marked> {
        self.marks.get(&offset).filter(|mark| mark.letter_at == at)
    }

    fn status(&self, entry: &Entry) -> LetterStatus {
        self.mark(entry.offset, entry.at).map_or(LetterStatus::Open, |mark| mark.status)
    }
}
