//! Pointing a saga's definition at a shop that has a prefix.

use anyhow::{Context, Result};
use toml::{Table, Value};

/// The same saga, with `prefix` before each participant's name and before its outcome topic.
pub fn with_prefix(definition: &str, prefix: &str) -> Result<String> {
    let mut saga = Value::Table(definition.parse::<Table>().context("the saga's definition is not TOML")?);
    add_prefix(&mut saga, prefix);
    Ok(toml::to_string(&saga)?)
}

fn add_prefix(value: &mut Value, prefix: &str) {
    match value {
        Value::Array(values) => values.iter_mut().for_each(|value| add_prefix(value, prefix)),
        Value::Table(table) => table.iter_mut().for_each(|(key, value)| match (key.as_str(), value) {
            ("participant" | "topic", Value::String(name)) => name.insert_str(0, prefix),
            (_, value) => add_prefix(value, prefix),
        }),
        _ => {}
    }
}
