//! Reading a saga's definition from a file.

use anyhow::Context;
use sagastream_topology::Definition;
use std::path::Path;

pub(crate) fn read(path: &Path) -> anyhow::Result<Definition> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Definition::from_toml(&path.display().to_string(), &text)?)
}

/// Fails unless the checker passes it.
pub(crate) fn read_safe(file: &Path) -> anyhow::Result<Definition> {
    let definition = read(file)?;
    match sagastream_topology::check(&definition) {
        Ok(report) if report.is_exhaustive() => Ok(definition),
        Ok(report) => {
            tracing::warn!("{}: {report}", file.display());
            Ok(definition)
        }
        Err(story) => anyhow::bail!("{} is unsafe, so it is not run.\n\n{story}", file.display()),
    }
}
