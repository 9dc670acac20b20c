//! Whether anything reads a participant's commands, and how many of them wait.

use super::model::Health;
use sagastream_processor::{Line, Readers, Unanswered};
use sagastream_proto::topics;
use std::ops::Range;

/// A participant's waiting commands are counted until one of these is passed. The rest is estimated.
const MAX_COUNTED_RECORDS: u64 = 5_000;
const MAX_COUNTED_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
struct Lag {
    records: u64,
    is_estimate: bool,
}

pub(super) fn survey(line: &mut Line, participants: &[String]) -> Vec<Health> {
    let topics: Vec<_> = participants.iter().map(|name| topics::commands(name)).collect();
    let found = line.spans(&topics).and_then(|spans| {
        let sized: Vec<_> = topics.iter().cloned().zip(spans.iter().map(Vec::len)).collect();
        Ok((line.readers(&sized)?, spans))
    });
    let Ok((readers, spans)) =
        found.inspect_err(|error| tracing::debug!(%error, "no participant's health is known"))
    else {
        return participants.iter().map(|name| unknown(name)).collect();
    };
    let each = participants.iter().zip(&topics).zip(&spans).map(|((participant, topic), spans)| {
        let readers: Vec<_> = readers.iter().filter(|readers| readers.topic == *topic).collect();
        let own = readers.iter().copied().min_by_key(|readers| rank(participant, readers, spans));
        let lag = count(line, topic, unread(own, spans)).ok();
        health(participant, own, readers.len() > 1, lag)
    });
    each.collect()
}

pub(super) fn unknown(participant: &str) -> Health {
    Health {
        participant: participant.into(),
        group: None,
        consumers: None,
        lag: None,
        lag_is_estimate: false,
        note: format!("Kafka has not said whether {participant} has a live consumer, or what its lag is."),
    }
}

/// Something else may read the commands too, such as an archiver. The participant's own group is taken to be one
/// that has its name, then one that is alive, then the one that has read furthest.
fn rank(participant: &str, readers: &Readers, spans: &[Range<i64>]) -> (bool, bool, i64) {
    let is_named =
        readers.group.replace(&readers.topic, "").to_lowercase().contains(&participant.to_lowercase());
    let behind = unread(Some(readers), spans).iter().map(|span| span.end - span.start).sum();
    (!is_named, readers.members.unwrap_or(0) == 0, behind)
}

fn unread(readers: Option<&Readers>, spans: &[Range<i64>]) -> Vec<Range<i64>> {
    let each = (0..).zip(spans).map(|(partition, span)| {
        let committed = readers.and_then(|readers| readers.committed.get(&partition).copied());
        committed.unwrap_or(0).max(span.start).min(span.end)..span.end
    });
    each.collect()
}

/// Offsets would overstate it: each transaction's marker takes one, and so does each aborted record.
fn count(line: &mut Line, topic: &str, unread: Vec<Range<i64>>) -> Result<Lag, Unanswered> {
    let (mut records, mut len_bytes, mut offsets_read, mut offsets_left) = (0, 0, 0, 0);
    for (partition, mut span) in (0..).zip(unread) {
        while !span.is_empty() && records < MAX_COUNTED_RECORDS && len_bytes < MAX_COUNTED_BYTES {
            let next = line.read(topic, partition, span.start, |record| {
                records += u64::from(record.offset < span.end);
                len_bytes += record.value.map_or(0, <[u8]>::len);
            })?;
            offsets_read += next.min(span.end) - span.start;
            // What is behind an open transaction is not there for the participant either.
            span.start = if next == span.start { span.end } else { next.min(span.end) };
        }
        offsets_left += span.end - span.start;
    }
    let rest = offsets_left as f64 * records as f64 / offsets_read.max(1) as f64;
    Ok(Lag { records: records + rest.round() as u64, is_estimate: offsets_left > 0 })
}

fn health(participant: &str, own: Option<&Readers>, has_rivals: bool, lag: Option<Lag>) -> Health {
    let (group, consumers) = (own.map(|own| own.group.clone()), own.map_or(Some(0), |own| own.members));
    let who = match consumers {
        None => "consumers that join no group, so that it is not known whether they are alive,".into(),
        Some(0) => "no live consumer".into(),
        Some(1) => "1 live consumer".into(),
        Some(count) => format!("{count} live consumers"),
    };
    let behind = match lag {
        None => "a lag that is not known".into(),
        Some(Lag { records: 0, is_estimate: false }) => "no lag".into(),
        Some(Lag { records, is_estimate: false }) => format!("a lag of {records}"),
        Some(Lag { records, .. }) => format!("a lag of about {}", two_figures(records)),
    };
    let place =
        group.as_ref().filter(|_| has_rivals).map(|group| format!(", in the group {}", group.escape_debug()));
    Health {
        participant: participant.into(),
        note: format!("{participant} has {who} and {behind}{}.", place.unwrap_or_default()),
        group,
        consumers,
        lag: lag.map(|lag| lag.records),
        lag_is_estimate: lag.is_some_and(|lag| lag.is_estimate),
    }
}

fn two_figures(number: u64) -> u64 {
    let unit = 10_u64.pow(number.checked_ilog10().unwrap_or(0).saturating_sub(1));
    (number + unit / 2) / unit * unit
}
