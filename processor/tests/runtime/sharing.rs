//! Instances and brokers come and go, and every record still counts once.

use crate::rig::{Rig, metric};
use anyhow::Result;
use sagastream_stack::{DataFolder, Kafka, wait_for};
use tempfile::tempdir;

const KEYS: usize = 100;
const RUNNING: &str = r#"tasks{phase="running"}"#;

#[tokio::test]
async fn tasks_move_to_a_new_instance_and_back() -> Result<()> {
    let (mut rig, first, second) = (Rig::new("sharing").await?, tempdir()?, tempdir()?);
    let stays = rig.start(first.path()).await?;
    let visits = rig.launch(second.path()).await?;
    let mut rounds = 0;
    for tasks in [(2, 2), (4, 0)] {
        wait_for("the tasks to move", async || {
            rig.add_to(KEYS);
            rounds += 1;
            Ok(((metric(&stays, RUNNING), metric(&visits, RUNNING)) == tasks).then_some(()))
        })
        .await?;
        rig.hear(KEYS * rounds).await?;
        rig.add_to(KEYS);
        rounds += 1;
        visits.stop()?;
    }
    rig.hear(KEYS * rounds).await?;
    rig.assert_counted(KEYS, rounds);
    Ok(())
}

#[tokio::test]
async fn a_broker_restart_between_transactions_loses_and_repeats_nothing() -> Result<()> {
    let (folder, state) = (DataFolder::temporary()?, tempdir()?);
    let mut kafka = Kafka::start(&folder).await?;
    // The input has more partitions than there are tasks.
    let mut rig = Rig::on(&kafka, "outage", 7).await?;
    let _instance = rig.start(state.path()).await?;
    (0..50).for_each(|_| rig.add_to(KEYS));
    // The broker stops between transactions. A lone Kafka 4.4 broker that stops between a commit's decision
    // and its markers can come back without ever writing them, which halts every reader of those partitions.
    rig.hear(KEYS * 50).await?;
    kafka.stop().await?;
    (0..50).for_each(|_| rig.add_to(KEYS));
    kafka.restart().await?;
    rig.hear(KEYS * 100).await?;
    rig.assert_counted(KEYS, 100);
    Ok(())
}

#[tokio::test]
async fn an_instance_learns_a_definition_that_another_stored_while_it_ran() -> Result<()> {
    let (mut rig, old_folder, new_folder) = (Rig::new("versions").await?, tempdir()?, tempdir()?);
    let _old = rig.start(old_folder.path()).await?;
    rig.input = "versions.new-input".into();
    drop(rig.launch(new_folder.path()).await?);
    rig.add_to(KEYS);
    rig.hear(KEYS).await?;
    rig.assert_counted(KEYS, 1);
    Ok(())
}
