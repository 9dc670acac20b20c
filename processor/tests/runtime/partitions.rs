//! Topics that gain partitions while an instance runs.

use crate::rig::{Rig, message, metric};
use anyhow::Result;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use sagastream_processor::Error;
use sagastream_stack::{PATIENCE, wait_for};
use sagastream_transport::{Topic, ensure_topics};
use tempfile::tempdir;

async fn grow(rig: &Rig, topic: &str, partitions: u32) -> Result<()> {
    let admin: AdminClient<_> = rig.kafka.client().create()?;
    let more = NewPartitions::new(topic, partitions as usize);
    admin.create_partitions([&more], &AdminOptions::new()).await?.remove(0).map_err(|(_, code)| code)?;
    let have_leaders =
        async || Ok((ensure_topics(&rig.kafka, &[Topic::new(topic)]).await? == [partitions]).then_some(()));
    wait_for("the new partitions", have_leaders).await
}

#[tokio::test]
async fn an_input_that_gains_partitions_is_read_in_all_of_them_and_its_records_are_forwarded() -> Result<()> {
    let (mut rig, state) = (Rig::new("widened").await?, tempdir()?);
    let instance = rig.start(state.path()).await?;
    rig.count(1, 1).await?;
    grow(&rig, &rig.input, 8).await?;

    // Its producer knows the new partitions, which are one for each task.
    let mut rig = Rig::new("widened").await?;
    for partition in 4..8 {
        rig.send_raw(Some(partition), "key-0", message("key-0", "Add").as_bytes());
    }
    rig.hear(5).await?;
    rig.assert_counted(1, 5);
    instance.stop()?;
    assert_eq!(metric(&instance, "forwarded_records_total"), 3);
    Ok(())
}

#[tokio::test]
async fn a_changelog_that_gains_partitions_stops_the_instance_with_the_remedy() -> Result<()> {
    let (rig, state) = (Rig::new("repartitioned").await?, tempdir()?);
    let instance = rig.start(state.path()).await?;
    grow(&rig, "repartitioned.changelog", 6).await?;
    tokio::time::timeout(PATIENCE, instance.stopping()).await?;
    let failure = instance.stop().expect_err("the instance has failed");
    assert!(matches!(failure, Error::PartitionsDiffer { tasks: 4, found: 6, .. }), "{failure}");
    assert!(failure.to_string().contains("start a new --app"), "{failure}");
    Ok(())
}
