//! Which sagas a list, a count or a bulk action is about.

use sagastream_proto::Timestamp;
use sagastream_topology::{Cause, Label, Status, parse_duration};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;

/// Every condition must hold. An empty one is no condition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SagaFilter {
    pub saga: String,
    pub version: String,
    /// Any of these.
    pub status: Vec<Status>,
    pub state: String,
    pub step: String,
    /// Any of these.
    pub cause: Vec<Cause>,
    /// Whether it needs a person.
    pub attention: Option<bool>,
    /// Since the start.
    pub older_than: Option<Duration>,
    pub newer_than: Option<Duration>,
    /// Of the id.
    pub prefix: String,
}

impl SagaFilter {
    pub const PARAMETERS: [&str; 10] = [
        "saga",
        "version",
        "status",
        "state",
        "step",
        "cause",
        "attention",
        "olderThan",
        "newerThan",
        "prefix",
    ];

    /// Sets a condition from its query parameter. The error names what would do.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let word = value.trim();
        match name {
            "saga" => self.saga = word.into(),
            "version" => self.version = word.into(),
            "state" => self.state = word.into(),
            "step" => self.step = word.into(),
            "prefix" => self.prefix = value.into(),
            "status" => self.status.extend(choices(name, word, &Status::ALL, Status::name)?),
            "cause" => self.cause.extend(choices(name, word, &Vec::from_iter(Cause::all()), Cause::name)?),
            "attention" => {
                self.attention =
                    choices(name, word, &[true, false], |it| if it { "true" } else { "false" })?.pop();
            }
            "olderThan" => self.older_than = duration(name, word)?,
            "newerThan" => self.newer_than = duration(name, word)?,
            _ => return Err(format!("{name:?} is not a filter: use {}", Self::PARAMETERS.join(", "))),
        }
        Ok(())
    }

    /// The query parameters from which [`SagaFilter::set`] makes the same filter.
    pub fn pairs(&self) -> Vec<(&'static str, String)> {
        let age = |age: Option<Duration>| age.map(|age| format!("{}ms", age.as_millis())).unwrap_or_default();
        let values = [
            self.saga.clone(),
            self.version.clone(),
            Vec::from_iter(self.status.iter().map(|status| status.name())).join(","),
            self.state.clone(),
            self.step.clone(),
            Vec::from_iter(self.cause.iter().map(|cause| cause.name())).join(","),
            self.attention.map(|it| it.to_string()).unwrap_or_default(),
            age(self.older_than),
            age(self.newer_than),
            self.prefix.clone(),
        ];
        Self::PARAMETERS.into_iter().zip(values).filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Whether all holds but the conditions on age and id. Names match in any case.
    pub fn matches(&self, label: &Label) -> bool {
        let is = |wanted: &str, name: &str| wanted.is_empty() || wanted.eq_ignore_ascii_case(name);
        is(&self.saga, &label.saga)
            && is(&self.version, &label.version)
            && is(&self.state, &label.state)
            && is(&self.step, label.step.as_deref().unwrap_or_default())
            && (self.status.is_empty() || self.status.contains(&label.status))
            && (self.cause.is_empty() || label.cause.is_some_and(|cause| self.cause.contains(&cause)))
            && self.attention.is_none_or(|wanted| wanted == label.needs_person)
    }

    pub(crate) fn started(&self, now: Timestamp) -> Range<Timestamp> {
        let ago =
            |age| Timestamp::from_millis(now.millis().saturating_sub((Timestamp::default() + age).millis()));
        let (start, end) =
            (self.newer_than.map(ago).unwrap_or_default(), self.older_than.map_or(Timestamp::MAX, ago));
        start.min(end)..end
    }
}

/// Those of `known` that `words` names, with commas between.
pub(crate) fn choices<T: Copy>(
    parameter: &str,
    words: &str,
    known: &[T],
    name: fn(T) -> &'static str,
) -> Result<Vec<T>, String> {
    let find = |word: &str| {
        known.iter().copied().find(|&it| name(it).eq_ignore_ascii_case(&word.replace('-', "_"))).ok_or_else(
            || {
                format!(
                    "`{parameter}` cannot be {word:?}: use {}",
                    Vec::from_iter(known.iter().map(|&it| name(it))).join(", ")
                )
            },
        )
    };
    words.split(',').map(str::trim).filter(|word| !word.is_empty()).map(find).collect()
}

pub(crate) fn duration(parameter: &str, text: &str) -> Result<Option<Duration>, String> {
    let unreadable =
        || format!("`{parameter}` cannot be {text:?}: give a length of time such as 90s, 5m, 2h or 7d");
    (!text.is_empty()).then(|| parse_duration(text).ok_or_else(unreadable)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_survives_its_query_parameters() {
        let values = [
            "order",
            "00ff",
            "Parked, running",
            "PENDING",
            "charge",
            "queued-long",
            "true",
            "90s",
            "7d",
            " a",
        ];
        let (mut filter, mut copy) = (SagaFilter::default(), SagaFilter::default());
        SagaFilter::PARAMETERS.iter().zip(values).for_each(|(name, value)| filter.set(name, value).unwrap());
        filter.pairs().iter().for_each(|(name, value)| copy.set(name, value).unwrap());
        assert_eq!((filter.pairs().len(), &filter.status[..]), (10, &[Status::Parked, Status::Running][..]));
        assert_eq!(copy, filter);
    }
}
