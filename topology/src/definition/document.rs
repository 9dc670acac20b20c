//! Reads values out of a TOML document, with errors that give the line and the remedy.

use super::duration::parse_duration;
use std::time::Duration;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// What is wrong with a definition's file, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}: {problem}; {remedy}")]
pub struct DefinitionError {
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    pub problem: String,
    pub remedy: String,
}

pub(super) type Result<T> = std::result::Result<T, DefinitionError>;

#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub file: &'a str,
    pub text: &'a str,
}

impl<'a> Source<'a> {
    pub(super) fn parse(self) -> Result<Spanned<DeValue<'a>>> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = self.text.lines().nth(self.line_of(offset) - 1).unwrap_or_default();
            let remedy = if line.starts_with("```") {
                "remove this line, which is Markdown's code fence"
            } else if line.contains(['“', '”', '‘', '’']) {
                "correct this line, and use straight quotes"
            } else {
                "correct this line"
            };
            self.error(offset, format!("invalid TOML: {}", error.message()), remedy.into())
        })?;
        Ok(Spanned::new(0..0, DeValue::Table(table.into_inner())))
    }

    fn error(self, offset: usize, problem: String, remedy: String) -> DefinitionError {
        DefinitionError { file: self.file.into(), line: self.line_of(offset), problem, remedy }
    }

    fn line_of(self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }
}

/// Text that is copied from a web page has no-break spaces, which nobody can see and TOML refuses. Outside
/// quotes, each becomes a plain space.
pub(super) fn with_plain_spaces(text: &str) -> String {
    let (mut quote, mut escaped) = (None, false);
    let plain = |c: char| {
        match (quote, c) {
            (_, '\n') => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, _) if c.is_whitespace() && !c.is_ascii() => return ' ',
            (Some(opening), _) if c == opening && !escaped => quote = None,
            _ => {}
        }
        escaped = quote == Some('"') && c == '\\' && !escaped;
        c
    };
    text.chars().map(plain).collect()
}

/// A value, and the key that it was found under.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    source: Source<'a>,
    key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub(super) fn root(source: Source<'a>, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { source, key: "", value }
    }

    pub(super) fn error(self, problem: impl Into<String>, remedy: impl Into<String>) -> DefinitionError {
        self.source.error(self.value.span().start, problem.into(), remedy.into())
    }

    fn mismatch(self, expected: &str, remedy: impl Into<String>) -> DefinitionError {
        self.error(format!("`{}` must be {expected}", self.key), remedy)
    }

    /// Fails unless this is a table with no keys but `known`.
    pub(super) fn table(self, known: &[&str]) -> Result<Self> {
        let Some(table) = self.value.get_ref().as_table() else {
            return Err(self.mismatch("a table", format!("write {} = {{ {} = ... }}", self.key, known[0])));
        };
        let unknown = table.keys().filter(|key| !known.contains(&&**key.get_ref()));
        match unknown.min_by_key(|key| key.span().start) {
            None => Ok(self),
            Some(key) => {
                let problem = format!("unknown key `{}`", key.get_ref().escape_debug());
                Err(self.source.error(key.span().start, problem, suggest(key.get_ref(), known)))
            }
        }
    }

    pub(super) fn get(self, key: &'a str) -> Option<Self> {
        self.value.get_ref().get(key).map(|value| Self { key, value, ..self })
    }

    pub(super) fn optional<T>(self, key: &'a str, read: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// `example` is a value that the remedy offers if the key is missing.
    pub(super) fn required(self, key: &'a str, example: &str) -> Result<Self> {
        self.get(key).ok_or_else(|| {
            let owner = if self.key.is_empty() { "the file".into() } else { format!("this `{}`", self.key) };
            self.error(format!("{owner} has no `{key}`"), format!("add it, as in {key} = {example}"))
        })
    }

    pub(super) fn section(self, key: &'a str, header: &str) -> Result<Self> {
        self.get(key).ok_or_else(|| self.error(format!("the file has no {header}"), "add that section"))
    }

    pub(super) fn items(self) -> Result<impl Iterator<Item = Self>> {
        let remedy = || format!("start each with [[{}]], in double brackets", self.key);
        let items = self.value.get_ref().as_array().ok_or_else(|| self.mismatch("a list", remedy()))?;
        Ok(items.iter().map(move |value| Self { value, ..self }))
    }

    pub(super) fn text(self) -> Result<String> {
        let text = self.value.get_ref().as_str();
        Ok(text.ok_or_else(|| self.mismatch("a string", "write one value, in quotes"))?.into())
    }

    pub(super) fn texts(self) -> Result<Vec<String>> {
        let items = self.value.get_ref().as_array();
        let texts =
            items.and_then(|items| items.iter().map(|item| Some(item.get_ref().as_str()?.into())).collect());
        texts.ok_or_else(|| self.mismatch("a list of strings", r#"write one like ["reserve"]"#))
    }

    pub(super) fn flag(self) -> Result<bool> {
        self.value
            .get_ref()
            .as_bool()
            .ok_or_else(|| self.mismatch("true or false", "write it without quotes"))
    }

    pub(super) fn count(self) -> Result<u16> {
        let integer = self.value.get_ref().as_integer();
        let count = integer.and_then(|integer| u16::from_str_radix(integer.as_str(), integer.radix()).ok());
        count.ok_or_else(|| self.mismatch("a small whole number", "write one like 10, without quotes"))
    }

    pub(super) fn duration(self) -> Result<Duration> {
        self.value.get_ref().as_str().and_then(parse_duration).ok_or_else(|| {
            self.mismatch(
                "a length of time",
                r#"write a whole number and a unit (ms, s, m, h or d), like "10s""#,
            )
        })
    }

    pub(super) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        choices.iter().find(|(name, _)| *name == text).map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            self.error(format!("`{}` cannot be {text:?}", self.key), suggest(&text, &names))
        })
    }
}

fn suggest(written: &str, known: &[&str]) -> String {
    // A long word is no misspelling, and the distance takes quadratic time.
    let written: String = written.chars().take(40).flat_map(char::to_lowercase).collect();
    let closest = known.iter().map(|name| (strsim::damerau_levenshtein(&written, name), name)).min();
    match closest {
        Some((distance, name)) if distance <= name.len().div_ceil(3) => format!("did you mean `{name}`?"),
        _ => format!("use one of `{}`", known.join("`, `")),
    }
}
