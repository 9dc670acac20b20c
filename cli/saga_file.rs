//! Reading a saga's definition from a file.

use anyhow::Context;
use sagastream_topology::Definition;
use std::path::Path;

pub(crate) fn read(path: &Path) -> anyhow::Result<Definition> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Definition::from_toml(&path.display().to_string(), &text)?)
}
