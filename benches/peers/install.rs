//! Fetching and building the peers, in `target/peers`.

use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers");

pub(crate) fn home() -> Result<PathBuf> {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("peers");
    fs::create_dir_all(&home).with_context(|| format!("cannot create {}", home.display()))?;
    Ok(home)
}

/// Runs `command` in the peer's folder, beside a copy of its `manifest`, unless that has succeeded before.
pub(crate) fn fetch(peer: &str, manifest: &str, command: &mut Command) -> Result<()> {
    let (wanted, folder) = (fs::read(Path::new(SOURCES).join(peer).join(manifest))?, home()?.join(peer));
    let note = folder.join("fetched");
    if fs::read(&note).is_ok_and(|fetched| fetched == wanted) {
        return Ok(());
    }
    eprintln!("Fetching {peer} into {}, once.", folder.display());
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir(&folder)?;
    fs::write(folder.join(manifest), &wanted)?;
    run(command.current_dir(&folder))?;
    Ok(fs::write(note, wanted)?)
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status =
        command.stdout(std::io::stderr()).status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}
