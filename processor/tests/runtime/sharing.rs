//! Instances and brokers come and go, and every record still counts once.

use crate::broker::Broker;
use crate::rig::{COMPACT, DOUBTS, RUNNING, Rig, metric, reaches};
use anyhow::Result;
use kafka_protocol::messages::ApiKey;
use sagastream_stack::{DataFolder, Hold, Kafka, wait_for};
use tempfile::tempdir;

const KEYS: usize = 100;

#[tokio::test]
async fn growing_to_three_instances_and_shrinking_under_load_shares_tasks_evenly_with_no_doubt() -> Result<()>
{
    let (mut rig, folders) =
        (Rig::shaped("sharing", 12, &[COMPACT]).await?, [tempdir()?, tempdir()?, tempdir()?]);
    let (mut instances, mut rounds) = (Vec::new(), 0);
    for size in [1, 2, 3, 2, 1] {
        if size > instances.len() {
            instances.push(rig.launch(folders[size - 1].path()).await?);
        } else {
            // The oldest goes, with input waiting for it.
            let leaving = instances.remove(0);
            rig.add_to(KEYS);
            rounds += 1;
            rig.flush()?;
            leaving.stop()?;
            assert_eq!(metric(&leaving, DOUBTS), 0);
        }
        wait_for("each instance to run its share", async || {
            rig.add_to(KEYS);
            rounds += 1;
            Ok(instances.iter().all(|instance| metric(instance, RUNNING) == 12 / size as u64).then_some(()))
        })
        .await?;
        rounds += 1;
        rig.count(KEYS, rounds).await?;
    }
    assert_eq!(metric(&instances[0], DOUBTS), 0);
    Ok(())
}

#[tokio::test]
async fn a_task_that_is_to_move_first_commits_the_transaction_that_it_is_in() -> Result<()> {
    let (broker, first, second) = (Broker::shared().await?, tempdir()?, tempdir()?);
    let mut rig = Rig::shaped("handover", 2, &[COMPACT]).await?;
    let owner = rig.launch_victim(first.path()).await?;
    rig.count(KEYS, 1).await?;
    let mut joining = broker.hold(ApiKey::JoinGroup, &rig.app);
    let heir = rig.launch_victim(second.path()).await?;
    joining.caught().await?;

    let mut transactions = broker.hold_all(ApiKey::AddPartitionsToTxn, &rig.app);
    rig.add_to(KEYS);
    transactions[0].caught().await?;
    joining.release();
    wait_for("a task to be revoked", async || Ok((metric(&owner, RUNNING) < 2).then_some(()))).await?;
    transactions.into_iter().for_each(Hold::release);
    reaches(&heir, RUNNING, 1).await?;
    rig.count(KEYS, 3).await?;
    assert_eq!(metric(&owner, DOUBTS), 0);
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
