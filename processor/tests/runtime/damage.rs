//! A state folder whose files have gone bad is rebuilt.

use crate::rig::{COMPACT, Rig};
use anyhow::{Context, Result};
use sagastream_processor::{Error, verify};
use sagastream_stack::PATIENCE;
use std::fs;
use std::path::Path;
use tempfile::{TempDir, tempdir};

/// Enough for several of RocksDB's blocks.
const KEYS: usize = 5_000;

/// An application whose keys have counted to 1, and a folder that holds them all in a table file.
async fn sound_folder(app: &str) -> Result<(Rig, TempDir)> {
    let (mut rig, state) = (Rig::shaped(app, 1, &[COMPACT]).await?, tempdir()?);
    let instance = rig.start(state.path()).await?;
    rig.count(KEYS, 1).await?;
    drop(instance);
    // It may have stopped before its first write to the store. A restore leaves none out.
    drop(rig.start(state.path()).await?);
    // The first brings the folder up to date. Opening it again moves its log into a table file.
    for _ in 0..2 {
        let found = verify(&rig.kafka, app, state.path())?;
        assert_eq!((found.tasks, found.states, found.differences), (1, KEYS as u64, Vec::new()));
    }
    Ok((rig, state))
}

/// Inverts a byte of the largest table file, a third of the way in.
fn damage_a_table(folder: &Path) -> Result<()> {
    let files =
        folder.read_dir()?.flatten().filter(|file| file.file_name().to_string_lossy().ends_with(".sst"));
    let file = files.max_by_key(|file| file.metadata().map_or(0, |metadata| metadata.len()));
    let path = file.context("the folder has no table file")?.path();
    let mut bytes = fs::read(&path)?;
    let at = bytes.len() / 3;
    bytes[at] = !bytes[at];
    Ok(fs::write(path, bytes)?)
}

#[tokio::test]
async fn a_sound_folder_passes_verify_and_one_that_cannot_be_opened_is_rebuilt() -> Result<()> {
    let (mut rig, state) = sound_folder("unopenable").await?;
    fs::write(state.path().join("CURRENT"), "no manifest's name")?;
    let _instance = rig.start(state.path()).await?;
    rig.count(KEYS, 2).await
}

#[tokio::test]
async fn damage_that_shows_only_at_a_read_stops_the_instance_and_the_next_start_rebuilds() -> Result<()> {
    let (mut rig, state) = sound_folder("bit-rot").await?;
    damage_a_table(state.path())?;
    rig.add_to(KEYS);
    // A compaction may be the first to read it, while the instance is still starting.
    let failure = match rig.launch(state.path()).await {
        Ok(instance) => {
            tokio::time::timeout(PATIENCE, instance.stopping()).await?;
            instance.stop()
        }
        Err(error) => Err(error.downcast()?),
    };
    assert!(matches!(failure, Err(Error::Damaged(_))), "{failure:?}");

    let _instance = rig.start(state.path()).await?;
    rig.count(KEYS, 3).await
}

#[tokio::test]
async fn verify_passes_neither_a_damaged_folder_nor_another_applications_and_leaves_the_latter_alone()
-> Result<()> {
    let ((rig, state), _other) = tokio::try_join!(sound_folder("verified"), sound_folder("unrelated"))?;
    assert!(verify(&rig.kafka, "unrelated", state.path())?.differences[0].contains("was not built from"));
    assert_eq!(verify(&rig.kafka, "verified", state.path())?.states, KEYS as u64);
    fs::write(state.path().join("CURRENT"), "no manifest's name")?;
    assert!(verify(&rig.kafka, "verified", state.path())?.differences[0].contains("damaged"));
    Ok(())
}
