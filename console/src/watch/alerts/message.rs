//! A digest as the body of a post: `text` for Slack, and the same in fields for programs.

use super::digest::{Attempt, Digest, Example, Group, Kind};
use sagastream_proto::Timestamp;
use serde::Serialize;

/// Slack splits a message of over 4,000 characters. Past this, a group is told without its examples.
const ROOM_FOR_EXAMPLES_BYTES: usize = 2_500;
const MAX_QUOTE_BYTES: usize = 300;
const MAX_TIMES: usize = 6;

#[derive(Serialize)]
pub(super) struct Message<'a> {
    text: String,
    app: &'a str,
    #[serde(flatten)]
    digest: &'a Digest,
}

impl<'a> Message<'a> {
    pub(super) fn new(app: &'a str, digest: &'a Digest) -> Self {
        let mut lines = vec![format!("*{}* needs attention", escape(app))];
        for group in &digest.groups {
            lines.push(heading(group));
            if lines.iter().map(String::len).sum::<usize>() < ROOM_FOR_EXAMPLES_BYTES {
                lines.extend(group.examples.iter().map(example));
            }
        }
        let ungrouped = digest.total - digest.groups.iter().map(|group| group.count).sum::<u64>();
        lines.extend((ungrouped > 0).then(|| format!("And {ungrouped} more, of other kinds.")));
        Self { text: lines.join("\n"), app, digest }
    }
}

fn heading(group: &Group) -> String {
    let Group { subject, count, .. } = group;
    let name = escape(subject.saga.as_deref().or(subject.owner.as_deref()).unwrap_or_default());
    let plural = if *count == 1 { "" } else { "s" };
    let title = match subject.kind {
        Kind::Parked => format!("{count} {name} saga{plural} parked"),
        Kind::Incident => format!("{count} incident{plural} in {name} sagas"),
        Kind::QueuedLong => format!("{count} {name} saga{plural} long queued"),
        Kind::DeadLetter => format!("{count} dead letter{plural} of {name}"),
    };
    let step = subject.step.as_deref().map(|step| format!(" at {}", quote(step))).unwrap_or_default();
    let why = group.what.as_deref().map_or_else(|| quote(&group.cause), escape);
    let day = &group.first_at.to_string()[..10];
    format!("*<{}|{title}>*{step}, since {day} {} UTC: {why}", escape(&group.url), clock(group.first_at))
}

fn example(example: &Example) -> String {
    let id = example.saga_id.as_deref().map(|id| format!("{}: ", quote(id))).unwrap_or_default();
    let (url, payload_url) = (escape(&example.url), escape(&example.payload_url));
    let (error, attempts) = (quote(&example.error), attempts(&example.attempts));
    format!("• {id}{error}{attempts} <{url}|Open> · <{payload_url}|Payload>")
}

fn attempts(attempts: &[Attempt]) -> String {
    let mut times: Vec<_> = attempts.iter().map(|attempt| clock(attempt.at)).collect();
    if times.len() > MAX_TIMES {
        times.splice(1..=times.len() - MAX_TIMES, ["…".into()]);
    }
    if times.is_empty() { String::new() } else { format!(" Tried at {}.", times.join(", ")) }
}

fn clock(at: Timestamp) -> String {
    at.to_string()[11..19].into()
}

/// Other people's text, as code on one line, where it can make no link, mention or emphasis.
fn quote(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_QUOTE_BYTES)];
    let flat = kept.replace(char::is_control, " ").replace('`', "'");
    format!("`{}{}`", escape(&flat), if kept.len() < text.len() { "…" } else { "" })
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
