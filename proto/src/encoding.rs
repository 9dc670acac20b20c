//! The two encodings, and how a record says which one it has.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The record header that names the encoding. A record without it is JSON.
pub const CONTENT_TYPE_HEADER: &str = "content-type";

const PROTOBUF: &str = "application/x-protobuf";

/// How an envelope and its payload are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    #[default]
    Json,
    Protobuf,
}

/// Why bytes could not be read as a message.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the record has no value")]
    Empty,
    #[error("the value is not UTF-8 (protobuf needs the header `content-type: {PROTOBUF}`): {0}")]
    NotText(#[from] std::str::Utf8Error),
    #[error("invalid JSON message: {0}")]
    Json(#[from] serde_json::Error),
    #[error("invalid protobuf message: {0}")]
    Protobuf(#[from] prost::DecodeError),
    #[error("`{0}` is missing or empty")]
    Missing(&'static str),
    #[error("`{field}` has {bytes} bytes; the limit is {}", crate::MAX_ID_BYTES)]
    TooLong { field: &'static str, bytes: usize },
    #[error("`{0}` contains a control character")]
    Control(&'static str),
    #[error("{0} is not a known intent")]
    UnknownIntent(i32),
}

impl Encoding {
    /// The encoding of a record with this `content-type`, which may have parameters and any case.
    pub fn from_content_type(value: &[u8]) -> Self {
        let media_type = value.split(|&byte| byte == b';').next().unwrap_or(value).trim_ascii();
        if media_type.eq_ignore_ascii_case(PROTOBUF.as_bytes()) { Self::Protobuf } else { Self::Json }
    }

    /// The `content-type` that a record in this encoding must carry, if it needs one.
    pub fn content_type(self) -> Option<&'static str> {
        (self == Self::Protobuf).then_some(PROTOBUF)
    }

    /// Encodes a payload that is defined for both encodings, such as those in [`crate::shop`].
    pub fn write<T: prost::Message + Serialize>(self, payload: &T) -> Vec<u8> {
        match self {
            Self::Json => serde_json::to_vec(payload).expect("a protobuf message has a JSON form"),
            Self::Protobuf => payload.encode_to_vec(),
        }
    }

    /// The reverse of [`Encoding::write`].
    pub fn read<T: prost::Message + Default + DeserializeOwned>(
        self,
        bytes: &[u8],
    ) -> Result<T, DecodeError> {
        Ok(match self {
            Self::Json => serde_json::from_slice(bytes)?,
            Self::Protobuf => T::decode(bytes)?,
        })
    }
}

impl std::str::FromStr for Encoding {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "json" => Ok(Self::Json),
            "protobuf" => Ok(Self::Protobuf),
            _ => Err(format!("{name:?} is not an encoding: use json or protobuf")),
        }
    }
}
