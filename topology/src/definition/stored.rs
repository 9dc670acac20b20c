//! The form in which a definition is kept for the sagas that began on it, and the version that names it.

use super::{Definition, Outcome, Step, rules};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// The first byte of a stored definition. JSON follows.
const FORMAT: u8 = b'1';

/// Apart from [`Definition`], so that none can be made without its rules being checked.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    name: String,
    retention: Duration,
    steps: Vec<Step>,
    outcome: Outcome,
}

/// Why a stored definition cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum StoredError {
    #[error("the stored definition is in a format that this release does not know: run a later one")]
    UnknownFormat,
    #[error("the stored definition is damaged, or uses what only a later release knows: {0}")]
    Unreadable(String),
}

/// Names a definition by its meaning. Comments, layout and the order of keys don't change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version(pub(crate) u64);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Definition {
    pub fn version(&self) -> Version {
        Version(xxhash_rust::xxh3::xxh3_64(&self.stored()))
    }

    /// Bytes from which this release and every later one read the same definition, with the same version.
    pub fn stored(&self) -> Vec<u8> {
        let Self { name, retention, steps, outcome } = self.clone();
        let mut bytes = vec![FORMAT];
        serde_json::to_writer(&mut bytes, &Stored { name, retention, steps, outcome })
            .expect("a definition has a JSON form");
        bytes
    }

    pub fn from_stored(bytes: &[u8]) -> Result<Self, StoredError> {
        let json = bytes.strip_prefix(&[FORMAT]).ok_or(StoredError::UnknownFormat)?;
        let Stored { name, retention, steps, outcome } =
            serde_json::from_slice(json).map_err(|error| StoredError::Unreadable(error.to_string()))?;
        let definition = Self { name, retention, steps, outcome };
        rules::check(&definition).map_err(|flaw| StoredError::Unreadable(flaw.problem))?;
        Ok(definition)
    }
}
