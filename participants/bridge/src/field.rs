//! A place in a JSON document. Values are never re-encoded, so a long number keeps its digits.

use serde_json::value::RawValue;
use std::collections::HashMap;
use std::fmt;

/// Names and list positions with dots between, such as `items.0.sku`. The empty one is the whole document.
#[derive(Clone, Debug, serde::Deserialize)]
pub(crate) struct Field(pub(crate) String);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Absent {
    /// The way to it leads through a list with no items, as in a search that found nothing.
    EmptyList,
    Missing,
}

impl Field {
    pub(crate) fn find<'a>(&self, document: &'a [u8]) -> Result<&'a RawValue, Absent> {
        let document = document.strip_prefix("\u{feff}".as_bytes()).unwrap_or(document);
        let root = serde_json::from_slice(document).map_err(|_| Absent::Missing)?;
        self.0.split_terminator('.').try_fold(root, child)
    }
}

fn child<'a>(parent: &'a RawValue, name: &str) -> Result<&'a RawValue, Absent> {
    let found = match serde_json::from_str::<Vec<&RawValue>>(parent.get()) {
        Ok(items) if items.is_empty() => return Err(Absent::EmptyList),
        Ok(items) => name.parse().ok().and_then(|at: usize| items.get(at).copied()),
        Err(_) => serde_json::from_str::<HashMap<String, &RawValue>>(parent.get())
            .ok()
            .and_then(|mut fields| fields.remove(name)),
    };
    found.ok_or(Absent::Missing)
}

/// A string, a number or a boolean, as text.
pub(crate) fn text_of(value: &RawValue) -> Option<String> {
    match value.get().as_bytes().first()? {
        b'"' => serde_json::from_str(value.get()).ok(),
        b'{' | b'[' | b'n' => None,
        _ => Some(value.get().to_owned()),
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0)
    }
}
