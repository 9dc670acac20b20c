//! What helps someone who writes a definition in an editor.

/// A JSON Schema of the TOML format, with a description of each key. It leaves the rules that relate one
/// key to another to [`Definition::from_toml`](crate::Definition::from_toml).
pub const JSON_SCHEMA: &str = include_str!("../saga.schema.json");
