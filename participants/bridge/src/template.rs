//! Text with placeholders, each escaped for the place where it stands.

use crate::field::{Field, text_of};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sagastream_proto::Envelope;
use serde_json::Value;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Where a value goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Escape {
    Path,
    Query,
    Form,
    Header,
    /// Inside a JSON string.
    JsonText,
    /// A whole JSON value, which keeps its type.
    JsonValue,
}

impl Escape {
    /// The error completes a sentence about the value, and doesn't quote it.
    pub(crate) fn apply(self, text: &str) -> Result<String, &'static str> {
        match self {
            // Some servers decode a path before they resolve it.
            Self::Path
                if text.is_empty() || text.split(['/', '\\']).any(|part| matches!(part, "." | "..")) =>
            {
                Err("is empty or has `.` or `..` as a part, so it cannot be in a URL's path")
            }
            Self::Path | Self::Query | Self::Form => Ok(utf8_percent_encode(text, RESERVED).to_string()),
            Self::Header if text.contains(char::is_control) => {
                Err("has a line break or another control character, so it cannot be in a header")
            }
            Self::Header => Ok(text.to_owned()),
            Self::JsonValue => Ok(Value::from(text).to_string()),
            Self::JsonText => {
                Self::JsonValue.apply(text).map(|quoted| quoted[1..quoted.len() - 1].to_owned())
            }
        }
    }
}

#[derive(Clone)]
pub(crate) enum Source {
    SagaId,
    Key,
    Payload(Field),
    Result { step: String, field: Field },
    Kept(Field),
}

#[derive(Clone)]
pub(crate) struct Placeholder {
    pub(crate) written: String,
    pub(crate) source: Source,
    /// If its value is absent it is null or empty, instead of an error.
    pub(crate) optional: bool,
    pub(crate) escape: Escape,
}

#[derive(Clone)]
pub(crate) enum Piece {
    Fixed(String),
    Open(Placeholder),
}

#[derive(Clone, Default)]
pub(crate) struct Template(pub(crate) Vec<Piece>);

/// What placeholders are filled from.
pub(crate) struct Values<'a> {
    pub(crate) command: &'a Envelope<'a>,
    pub(crate) key: String,
    /// What was kept of the `do`'s response. With none the request is only tried out, and never sent.
    pub(crate) kept: Option<&'a [u8]>,
}

/// A stretch of text as it is written.
pub(crate) enum Token<'a> {
    Text(&'a str),
    /// What stands between `${` and `}`.
    Name(&'a str),
}

pub(crate) fn tokens(mut text: &str) -> Result<Vec<Token<'_>>, &'static str> {
    let mut tokens = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            tokens.extend([Token::Text(before), Token::Text("${")]);
            text = after;
        } else {
            let (name, rest) = after.split_once('}').ok_or("a `${` is never closed")?;
            tokens.extend([Token::Text(before), Token::Name(name.trim())]);
            text = rest;
        }
    }
    tokens.push(Token::Text(text));
    tokens.retain(|token| !matches!(token, Token::Text("")));
    Ok(tokens)
}

impl Template {
    pub(crate) fn push(&mut self, text: impl Into<String>) {
        self.0.push(Piece::Fixed(text.into()));
    }

    pub(crate) fn fill(&self, values: &Values<'_>) -> Result<String, String> {
        let pieces = self.0.iter().map(|piece| match piece {
            Piece::Fixed(text) => Ok(text.clone()),
            Piece::Open(open) => open.fill(values).map_err(|why| format!("${{{}}} {why}", open.written)),
        });
        pieces.collect()
    }
}

impl Placeholder {
    fn fill(&self, Values { command, key, kept }: &Values<'_>) -> Result<String, &'static str> {
        let found = match (&self.source, kept) {
            (Source::SagaId, _) => return self.escape.apply(&command.saga_id),
            (Source::Key, _) | (Source::Kept(_), None) => return self.escape.apply(key),
            (Source::Kept(field), Some(kept)) => field.find(kept).ok(),
            (Source::Payload(field), _) if command.payload.is_empty() => field.find(b"{}").ok(),
            (Source::Payload(field), _) => field.find(&command.payload).ok(),
            (Source::Result { step, field }, _) => (command.results.iter())
                .find(|result| result.step == *step)
                .and_then(|result| field.find(&result.payload).ok()),
        };
        match found {
            None if !self.optional => Err("has no value"),
            _ if self.escape == Escape::JsonValue => Ok(found.map_or("null", |value| value.get()).to_owned()),
            _ => match found.filter(|value| !self.optional || value.get() != "null") {
                Some(value) => {
                    self.escape.apply(&text_of(value).ok_or("is not a string, a number or a boolean")?)
                }
                None => self.escape.apply(""),
            },
        }
    }
}
