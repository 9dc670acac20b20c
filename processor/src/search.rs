//! Counting and listing keys, from the store's index. It takes no worker's time, and misses what has been
//! committed in about the last second.

use crate::store::{Order, Place, Store};
use crate::{Error, Listing, format};
use sagastream_proto::Timestamp;
use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

/// A prefix that has up to this many keys in a task is looked up among the keys. Any other is common enough to
/// be met soon in the index.
const MAX_PREFIXED_KEYS: usize = if cfg!(test) { 20 } else { 2_000 };

pub struct Filter {
    /// With none, every task that runs here.
    pub tasks: Option<Vec<u32>>,
    pub classes: Box<dyn Fn(u128) -> bool + Send + Sync>,
    pub started: Range<Timestamp>,
    pub prefix: String,
}

impl Default for Filter {
    fn default() -> Self {
        Self { tasks: None, classes: Box::new(|_| true), started: EVER, prefix: String::new() }
    }
}

const EVER: Range<Timestamp> = Timestamp::from_millis(0)..Timestamp::MAX;

pub struct Found<T> {
    /// Those that were searched.
    pub tasks: Vec<u32>,
    pub items: Vec<T>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub class: u128,
    pub count: u64,
    /// The earliest start, unless the class [is over](crate::Machine::is_over).
    pub oldest: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    pub started_at: Timestamp,
    pub key: String,
    pub class: u128,
}

impl Listed {
    fn new((started_at, key): Place<'_>, class: u128) -> Self {
        Self { started_at, key: String::from_utf8_lossy(key).into_owned(), class }
    }

    fn place(&self) -> Place<'_> {
        (self.started_at, self.key.as_bytes())
    }
}

impl Filter {
    /// Otherwise a count has to scan.
    pub(crate) fn takes_whole_classes(&self) -> bool {
        self.prefix.is_empty() && self.started == EVER
    }

    fn places(&self) -> Range<Place<'static>> {
        (self.started.start, &[][..])..(self.started.end, &[][..])
    }

    fn classes_in(&self, store: &Store, task: u32) -> Result<impl Iterator<Item = (u128, i64)>, Error> {
        Ok(store.counts(task)?.into_iter().filter(|&(class, _)| (self.classes)(class)))
    }

    /// All that it matches in a task, if it has a prefix that few keys have.
    fn few(&self, store: &Store, task: u32) -> Result<Option<Vec<Listed>>, Error> {
        if self.prefix.is_empty() {
            return Ok(None);
        }
        let (prefix, mut matches, mut seen) = (self.prefix.as_bytes(), Vec::new(), 0);
        store.visit_states_from(task, prefix, &mut |key, value| {
            seen += usize::from(key.starts_with(prefix));
            if !key.starts_with(prefix) || seen > MAX_PREFIXED_KEYS {
                return Ok(ControlFlow::Break(()));
            }
            if let Some(Listing { class, started_at }) = format::decode_marks(value)?.listing
                && (self.classes)(class)
                && self.started.contains(&started_at)
            {
                matches.push(Listed::new((started_at, key), class));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok((seen <= MAX_PREFIXED_KEYS).then_some(matches))
    }

    /// With no prefix and no limit on the start, this reads two rows for each class and task.
    pub(crate) fn count(
        &self,
        store: &Store,
        tasks: &[u32],
        is_over: fn(u128) -> bool,
    ) -> Result<Vec<Group>, Error> {
        let mut groups = BTreeMap::<u128, Group>::new();
        let mut add = |class, count, started_at: Option<Timestamp>| {
            let group = groups.entry(class).or_insert(Group { class, ..Group::default() });
            group.count += count;
            group.oldest = group.oldest.into_iter().chain(started_at).min().filter(|_| !is_over(class));
        };
        let takes_all = self.takes_whole_classes();
        for &task in tasks {
            if let Some(matches) = self.few(store, task)? {
                matches.iter().for_each(|listed| add(listed.class, 1, Some(listed.started_at)));
                continue;
            }
            for (class, stored) in self.classes_in(store, task)? {
                let (mut met, mut oldest) = (0, None);
                if !takes_all || !is_over(class) {
                    store.visit_listed(task, class, self.places(), Order::Oldest, |(started_at, key)| {
                        if key.starts_with(self.prefix.as_bytes()) {
                            (met, oldest) = (met + 1, oldest.or(Some(started_at)));
                        }
                        if takes_all { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                    })?;
                }
                add(class, if takes_all { stored.cast_unsigned() } else { met }, oldest);
            }
        }
        Ok(groups.into_values().filter(|group| group.count > 0).collect())
    }

    /// The first `limit` keys in `order` that come after the start and key in `after`.
    pub(crate) fn list(
        &self,
        store: &Store,
        tasks: &[u32],
        order: Order,
        after: Option<(Timestamp, String)>,
        limit: usize,
    ) -> Result<Vec<Listed>, Error> {
        // No key lies between one and the same with a zero after it.
        let after = after.map(|(at, key)| (at, if order == Order::Oldest { key + "\0" } else { key }));
        let mut places: Range<Place<'_>> = self.places();
        match (&after, order) {
            (Some((at, key)), Order::Oldest) => places.start = places.start.max((*at, key.as_bytes())),
            (Some((at, key)), Order::Newest) => places.end = places.end.min((*at, key.as_bytes())),
            (None, _) => {}
        }
        let mut page = Page { items: Vec::new(), order, limit };
        for &task in tasks {
            if let Some(matches) = self.few(store, task)? {
                matches.iter().filter(|listed| places.contains(&listed.place())).for_each(|listed| {
                    page.offer(listed.place(), listed.class);
                });
                continue;
            }
            for (class, _) in self.classes_in(store, task)? {
                store.visit_listed(task, class, places.clone(), order, |place| {
                    if page.rank(place) >= limit {
                        return ControlFlow::Break(());
                    } else if place.1.starts_with(self.prefix.as_bytes()) {
                        page.offer(place, class);
                    }
                    ControlFlow::Continue(())
                })?;
            }
        }
        Ok(page.items)
    }
}

/// The first keys of all that it has been offered.
struct Page {
    items: Vec<Listed>,
    order: Order,
    limit: usize,
}

impl Page {
    fn rank(&self, place: Place<'_>) -> usize {
        self.items.partition_point(|other| match self.order {
            Order::Oldest => other.place() < place,
            Order::Newest => other.place() > place,
        })
    }

    fn offer(&mut self, place: Place<'_>, class: u128) {
        let rank = self.rank(place);
        // A key can change its class between two scans, and so be met twice.
        if self.items.get(rank).is_none_or(|other| other.place() != place) {
            self.items.insert(rank, Listed::new(place, class));
            self.items.truncate(self.limit);
        }
    }
}

#[cfg(test)]
mod tests;
