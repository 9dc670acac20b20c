//! The bodies of requests. Payloads stay raw, so that they pass byte for byte.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StartRequest {
    /// With none, one is made up, and repeating the request starts another saga.
    #[serde(default, deserialize_with = "id")]
    pub saga_id: Option<String>,
    /// It may be left out where the application has one definition.
    pub saga: Option<String>,
    pub payload: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CancelRequest {
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EventRequest {
    #[serde(rename = "type")]
    pub kind: String,
    pub payload: Option<Box<RawValue>>,
    pub reason: Option<String>,
    /// With one, repeating the request is harmless.
    #[serde(default, deserialize_with = "id")]
    pub message_id: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetryRequest {
    pub author: String,
    pub reason: String,
    pub step: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResolveRequest {
    pub author: String,
    pub reason: String,
    pub step: String,
    pub applied: bool,
    /// The step's result, for later steps.
    pub payload: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AbandonRequest {
    pub author: String,
    pub reason: String,
}

/// Ids are often numbers at their source.
fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Number(number) if !number.is_f64() => Ok(Some(number.to_string())),
        _ => Err(D::Error::custom("an id must be a string, or a whole number of at most 64 bits")),
    }
}
