//! Saga definitions and the pure state machine that runs them.

mod effects;

pub use effects::{Applied, Effects, Input, Tally};
use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Definition;
#[derive(Debug, thiserror::Error)]
#[error("invalid definition")]
pub struct DefinitionError;
#[derive(Debug, thiserror::Error)]
#[error("invalid machine")]
pub struct SetupError;
#[derive(Debug, thiserror::Error)]
#[error("rejected")]
pub struct Rejection;
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Saga(Option<Timestamp>);
#[derive(Debug, Serialize)]
pub struct Description;
#[derive(Debug)]
pub struct Machine;

impl Definition {
    pub fn from_toml(_file_name: &str, _text: &str) -> Result<Self, DefinitionError> {
        Err(DefinitionError)
    }
}

impl Saga {
    pub fn deadline(&self) -> Option<Timestamp> {
        self.0
    }
}

impl Machine {
    pub fn new(_app: &str, _definitions: Vec<Definition>) -> Result<Self, SetupError> {
        Err(SetupError)
    }
    pub fn reply_topics(&self) -> Vec<String> {
        Vec::new()
    }
    pub fn output_topics(&self) -> Vec<String> {
        Vec::new()
    }
    pub fn apply(
        &self,
        _saga_id: &str,
        _saga: &mut Option<Saga>,
        _input: Input<'_>,
        _now: Timestamp,
        _effects: &mut impl Effects,
    ) -> Result<Applied, Rejection> {
        Err(Rejection)
    }
    pub fn describe(&self, _saga_id: &str, _saga: &Saga) -> Description {
        Description
    }
}
