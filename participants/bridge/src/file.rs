//! The keys of a bridge's file.

use crate::field::Field;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ops::Range;
use toml::Spanned;

pub(crate) type Texts = BTreeMap<String, Spanned<String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    pub(crate) saga: Spanned<String>,
    pub(crate) timeout: Option<Spanned<String>>,
    #[serde(default)]
    pub(crate) headers: Texts,
    pub(crate) step: BTreeMap<Spanned<String>, StepTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StepTable {
    #[serde(rename = "do")]
    pub(crate) apply: Spanned<RequestTable>,
    pub(crate) look_up: Option<Spanned<RequestTable>>,
    pub(crate) void: Option<Spanned<RequestTable>>,
    pub(crate) undo: Option<Spanned<RequestTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RequestTable {
    pub(crate) method: Spanned<String>,
    pub(crate) url: Spanned<String>,
    #[serde(default)]
    pub(crate) headers: Texts,
    pub(crate) json: Option<Spanned<toml::Value>>,
    pub(crate) form: Option<Spanned<BTreeMap<String, String>>>,
    pub(crate) idempotent: Option<Spanned<bool>>,
    pub(crate) success: Option<Spanned<Vec<u16>>>,
    pub(crate) refusal: Option<Spanned<Vec<u16>>>,
    pub(crate) reason: Option<Spanned<Field>>,
    pub(crate) keep: Option<Spanned<BTreeMap<String, Field>>>,
    pub(crate) state: Option<Spanned<Field>>,
    pub(crate) applied: Option<Spanned<Vec<String>>>,
    pub(crate) refused: Option<Spanned<Vec<String>>>,
    pub(crate) barred: Option<Spanned<Vec<String>>>,
}

/// Which of a step's requests one is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Do,
    LookUp,
    Void,
    Undo,
}

impl Purpose {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Do => "do",
            Self::LookUp => "look_up",
            Self::Void => "void",
            Self::Undo => "undo",
        }
    }
}

/// What is wrong at a place in the file.
pub(crate) struct Flaw {
    pub(crate) offset: usize,
    pub(crate) problem: String,
    pub(crate) remedy: String,
}

pub(crate) fn flaw(at: Range<usize>, problem: impl Into<String>, remedy: impl Into<String>) -> Flaw {
    Flaw { offset: at.start, problem: problem.into(), remedy: remedy.into() }
}

/// The value of a key that may be left out.
pub(crate) fn given<T: Clone>(key: &Option<Spanned<T>>) -> Option<T> {
    key.as_ref().map(|value| value.get_ref().clone())
}

impl File {
    pub(crate) fn parse(text: &str) -> Result<Self, Flaw> {
        toml::from_str(text).map_err(|error| {
            let remedy = match error.message() {
                message if message.starts_with("missing field") => "add it",
                message if message.starts_with("unknown field") => "correct or remove the key",
                _ => "correct this line, with straight quotes and plain spaces",
            };
            flaw(error.span().unwrap_or_default(), error.message().replace(" field `", " key `"), remedy)
        })
    }
}

impl RequestTable {
    /// Fails for a key that belongs to a request with another purpose.
    pub(crate) fn check_keys(&self, purpose: Purpose) -> Result<(), Flaw> {
        use Purpose::{Do, LookUp, Undo, Void};

        let keys: [(_, _, &[Purpose]); 9] = [
            ("idempotent", self.idempotent.as_ref().map(Spanned::span), &[Do, Undo]),
            ("success", self.success.as_ref().map(Spanned::span), &[Do, Undo]),
            ("refusal", self.refusal.as_ref().map(Spanned::span), &[Do]),
            ("reason", self.reason.as_ref().map(Spanned::span), &[Do, LookUp, Void]),
            ("keep", self.keep.as_ref().map(Spanned::span), &[Do, LookUp, Void]),
            ("state", self.state.as_ref().map(Spanned::span), &[LookUp, Void]),
            ("applied", self.applied.as_ref().map(Spanned::span), &[LookUp, Void]),
            ("refused", self.refused.as_ref().map(Spanned::span), &[LookUp, Void]),
            ("barred", self.barred.as_ref().map(Spanned::span), &[LookUp, Void]),
        ];
        for (key, span, purposes) in keys {
            if let Some(span) = span.filter(|_| !purposes.contains(&purpose)) {
                let remedy = format!("remove it, or move it to the `{}`", purposes[0].name());
                return Err(flaw(span, format!("`{key}` means nothing in `{}`", purpose.name()), remedy));
            }
        }
        Ok(())
    }
}
