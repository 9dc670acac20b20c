//! Text, numbers and times, as people read them.

use indicatif::HumanCount;
use sagastream_proto::Timestamp;
use std::time::Duration;

/// Someone else's text on one line, with nothing that a terminal would obey.
pub(crate) fn plain(text: &str) -> String {
    escaping(text, steers_terminal, |c| c.escape_default().to_string())
}

/// As [`plain`], but with its lines and tabs kept, and each line indented.
pub(crate) fn block(text: &str, indent: &str) -> String {
    let line = |line: &str| format!("{indent}{}\n", plain(&line.replace('\t', "    ")));
    text.lines().map(line).collect()
}

/// The same JSON value. JSON itself escapes only the controls below the space.
pub(super) fn plain_json(json: &str) -> String {
    escaping(json, |c| c > ' ' && steers_terminal(c), |c| format!("\\u{:04x}", u32::from(c)))
}

fn escaping(text: &str, is_escaped: impl Fn(char) -> bool, escape: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_escaped(c) { safe.push_str(&escape(c)) } else { safe.push(c) }
    }
    safe
}

/// Controls, line separators, and the marks that reorder the text around them.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text as one word of a command that is offered for pasting into a shell.
pub(crate) fn shell_word(text: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "-_.:/@".contains(c);
    let quoted = || format!("'{}'", plain(text).replace('\'', r"'\''"));
    if !text.is_empty() && text.chars().all(is_bare) { text.into() } else { quoted() }
}

/// The beginning of the first line.
pub(crate) fn shortened(text: &str, characters: usize) -> String {
    let start: String = text.lines().next().unwrap_or_default().chars().take(characters).collect();
    if start.len() < text.trim_end().len() { format!("{start}…") } else { start }
}

pub(crate) fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

/// Such as `1 saga` or `1,200 sagas`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// In its two largest units, such as `3m 20s`.
pub(crate) fn span(span: Duration) -> String {
    match span.as_secs() {
        0 => format!("{}ms", span.as_millis()),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub(crate) fn age(of: Timestamp) -> String {
    span(Timestamp::now().since(of))
}

/// Such as `2027-01-02 10:15:02 UTC`.
pub(crate) fn moment(at: Timestamp) -> String {
    format!("{} UTC", at.to_string()[..19].replace('T', " "))
}
