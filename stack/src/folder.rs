//! The one folder that holds a stack's data and logs.

use crate::tether::Tether;
use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

/// A new folder under `TMPDIR`. It is removed once every clone, and everything that runs in it, has
/// been dropped, or this process has died.
#[derive(Clone, Debug)]
pub struct DataFolder(Arc<(TempDir, Tether)>);

impl DataFolder {
    pub fn temporary() -> Result<Self> {
        let folder =
            TempDir::with_prefix("sagastream-").context("cannot create a data folder: check TMPDIR")?;
        // Postgres may run as another user, who must be able to pass through to its own subfolder.
        fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
        // The pause lets the processes that write there die first.
        let tether = Tether::new(r#"sleep 2; rm -rf -- "$1""#, folder.path())?;
        Ok(Self(Arc::new((folder, tether))))
    }

    pub fn path(&self) -> &Path {
        self.0.0.path()
    }

    /// A private folder inside this one, created if it is missing.
    pub fn subfolder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&path);
        created.with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }

    /// The folder with a log file for each process.
    pub fn logs(&self) -> Result<PathBuf> {
        self.subfolder("logs")
    }
}
