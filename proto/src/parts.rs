//! A start's payload: a set of named parts, each passed on byte for byte.

use crate::{DecodeError, Encoding, json, protobuf};
use std::borrow::Cow;

/// One named part of a start's payload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part<'a> {
    pub name: Cow<'a, str>,
    pub bytes: Cow<'a, [u8]>,
}

/// The parts of a start's payload. An absent payload has none, and a JSON `null` is an absent part.
pub fn split_parts(encoding: Encoding, payload: &[u8]) -> Result<Vec<Part<'_>>, DecodeError> {
    match encoding {
        _ if payload.is_empty() => Ok(Vec::new()),
        Encoding::Json => json::members(payload),
        Encoding::Protobuf => protobuf::split_parts(payload),
    }
}

/// A start's payload, from parts that are already in `encoding`.
pub fn join_parts(encoding: Encoding, parts: &[(&str, &[u8])]) -> Vec<u8> {
    match encoding {
        Encoding::Json => {
            let mut out = Vec::new();
            json::object(&mut out, parts.iter().map(|&(name, bytes)| (name, encoding, bytes)));
            out
        }
        Encoding::Protobuf => protobuf::join_parts(parts),
    }
}
