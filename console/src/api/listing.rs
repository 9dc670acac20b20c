//! Lists and counts of sagas, across all instances.

use super::failure::Failure;
use super::input::Parameters;
use super::{Api, Shared};
use crate::model::filter::choices;
use crate::questions::{Count, List, Search};
use crate::{CountGroup, Counts, SagaFilter, SagaList};
use axum::Json;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sagastream_proto::Timestamp;
use sagastream_topology::{Definition, Label};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1_000;

/// Whether the oldest come first, and the start and id of the last saga on the page before.
type Cursor = (bool, (Timestamp, String));

pub(super) async fn list(api: Shared, mut parameters: Parameters) -> Result<Json<SagaList>, Failure> {
    let order =
        choices(
            "order",
            &parameters.take("order"),
            &[false, true],
            |it| if it { "oldest" } else { "newest" },
        );
    let oldest_first = order.map_err(Failure::bad_request)?.pop().unwrap_or_default();
    let limit = limit(&parameters.take("limit"))?;
    let after = after(&parameters.take("cursor"), oldest_first)?;
    let (filter, now) = (api.filter(parameters)?, Timestamp::now());
    // One more tells whether there is another page.
    let ask = |tasks| List {
        search: Search { tasks, filter: filter.clone(), now },
        oldest_first,
        after: after.clone(),
        limit: limit + 1,
    };
    let gathered = api.owners.gather(ask).await;

    let mut sagas: Vec<_> = gathered.answers.into_iter().flat_map(|(_, rows)| rows).collect();
    sagas.sort_by(|one, other| (one.started_at, &one.saga_id).cmp(&(other.started_at, &other.saga_id)));
    if !oldest_first {
        sagas.reverse();
    }
    let next_cursor = (sagas.len() > limit).then(|| {
        let cursor: Cursor = (oldest_first, (sagas[limit - 1].started_at, sagas[limit - 1].saga_id.clone()));
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&cursor).expect("a cursor has a JSON form"))
    });
    sagas.truncate(limit);
    Ok(Json(SagaList { sagas, next_cursor, coverage: gathered.coverage }))
}

pub(super) async fn count(api: Shared, parameters: Parameters) -> Result<Json<Counts>, Failure> {
    Ok(Json(api.count(api.filter(parameters)?).await))
}

impl Api {
    pub(super) async fn count(&self, filter: SagaFilter) -> Counts {
        let now = Timestamp::now();
        let gathered = self.owners.gather(|tasks| Count(Search { tasks, filter: filter.clone(), now })).await;
        let (total, groups) = add_up(gathered.answers.into_iter().flat_map(|(_, groups)| groups));
        Counts { total, groups, coverage: gathered.coverage }
    }

    /// A name that no definition has is a slip, which an empty list would hide.
    fn filter(&self, parameters: Parameters) -> Result<SagaFilter, Failure> {
        let mut filter = SagaFilter::default();
        parameters
            .rest()
            .iter()
            .try_for_each(|(name, value)| filter.set(name, value))
            .map_err(Failure::bad_request)?;
        let sagas = self.processor.machine();
        let check = |parameter: &str, given: &str, names: fn(&Definition) -> Vec<String>| {
            if given.is_empty() {
                return Ok(());
            }
            let known: BTreeSet<_> =
                sagas.machine().versions().flat_map(|(definition, _)| names(definition)).collect();
            if known.iter().any(|name| name.eq_ignore_ascii_case(given)) {
                return Ok(());
            }
            let known = Vec::from_iter(known).join(", ");
            Err(Failure::bad_request(format!("`{parameter}` cannot be {given:?}: use {known}")))
        };
        check("saga", &filter.saga, |it| vec![it.name().into()])?;
        check("version", &filter.version, |it| vec![it.version().to_string()])?;
        check("state", &filter.state, Definition::states)?;
        check("step", &filter.step, |it| it.outline().into_iter().map(|step| step.step).collect())?;
        Ok(filter)
    }
}

/// The total, and one group for each label.
pub(super) fn add_up(groups: impl Iterator<Item = CountGroup>) -> (u64, Vec<CountGroup>) {
    let mut sums = HashMap::<Label, (u64, Option<Timestamp>)>::new();
    for group in groups {
        let (count, oldest) = sums.entry(group.label).or_default();
        *count += group.count;
        *oldest = oldest.iter().copied().chain(group.oldest_started_at).min();
    }
    let groups = sums.into_iter().map(|(label, (count, oldest_started_at))| CountGroup {
        label,
        count,
        oldest_started_at,
    });
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_cached_key(|CountGroup { label, count, .. }| {
        let names = [&label.saga, &label.state, &label.version].map(String::clone);
        (!label.needs_person, Reverse(*count), label.status, label.cause, names, label.step.clone())
    });
    (groups.iter().map(|group| group.count).sum(), groups)
}

fn limit(text: &str) -> Result<usize, Failure> {
    let limit = if text.is_empty() { Some(DEFAULT_LIMIT) } else { text.parse().ok() };
    limit.filter(|limit| (1..=MAX_LIMIT).contains(limit)).ok_or_else(|| {
        Failure::bad_request(format!("`limit` cannot be {text:?}: give a number from 1 to {MAX_LIMIT}"))
    })
}

fn after(cursor: &str, oldest_first: bool) -> Result<Option<(Timestamp, String)>, Failure> {
    if cursor.is_empty() {
        return Ok(None);
    }
    let read = BASE64_URL_SAFE_NO_PAD
        .decode(cursor)
        .ok()
        .and_then(|json| serde_json::from_slice::<Cursor>(&json).ok());
    match read {
        Some((its_order, place)) if its_order == oldest_first => Ok(Some(place)),
        _ => Err(Failure::bad_request("`cursor` must be the `nextCursor` of a list in the same order")),
    }
}
