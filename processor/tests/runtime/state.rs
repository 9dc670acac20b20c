//! The store holds committed state, and can always be thrown away.

use crate::rig::{Rig, total};
use anyhow::Result;
use sagastream_processor::Error;
use sagastream_stack::PATIENCE;
use tempfile::tempdir;

#[tokio::test]
async fn state_survives_a_restart_with_its_folder_kept_lost_or_behind() -> Result<()> {
    let (mut rig, first, second) = (Rig::new("restarts").await?, tempdir()?, tempdir()?);
    for (round, folder) in [&first, &first, &second, &first].into_iter().enumerate() {
        let instance = rig.start(folder.path()).await?;
        rig.add_to(200);
        rig.hear(200 * (round + 1)).await?;
        instance.stop()?;
    }
    rig.assert_counted(200, 4);
    Ok(())
}

#[tokio::test]
async fn a_deleted_key_stays_deleted_in_a_store_that_was_behind() -> Result<()> {
    let (mut rig, first, second) = (Rig::new("tombstones").await?, tempdir()?, tempdir()?);
    // The second start replays the key into the first folder's store.
    for (heard, (folder, kind)) in
        [(&first, "Add"), (&first, "Add"), (&second, "Forget")].into_iter().enumerate()
    {
        let _instance = rig.start(folder.path()).await?;
        rig.send("a", kind);
        rig.hear(heard + 1).await?;
    }
    assert_eq!(total(&rig.start(first.path()).await?, "a").await?, None);
    Ok(())
}

#[tokio::test]
async fn a_folder_from_another_changelog_is_rebuilt() -> Result<()> {
    let (mut theirs, mut ours) = (Rig::new("theirs").await?, Rig::new("ours").await?);
    let (their_folder, our_folder) = (tempdir()?, tempdir()?);
    let instance = theirs.start(their_folder.path()).await?;
    theirs.add_to(20);
    theirs.hear(20).await?;
    drop(instance);
    assert_eq!(total(&theirs.start(their_folder.path()).await?, "key-0").await?, Some(1));

    // Some of our partitions are longer than theirs, and the others are empty.
    let instance = ours.start(our_folder.path()).await?;
    for count in 1..=30 {
        ours.send("a", "Add");
        ours.hear(count).await?;
    }
    drop(instance);
    let instance = ours.start(their_folder.path()).await?;
    assert_eq!(total(&instance, "a").await?, Some(30));
    for key in 0..20 {
        assert_eq!(total(&instance, &format!("key-{key}")).await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn two_instances_cannot_share_a_folder() -> Result<()> {
    let (rig, state) = (Rig::new("locked").await?, tempdir()?);
    let _first = rig.start(state.path()).await?;
    let refusal = rig.launch(state.path()).await.err().expect("the second instance is refused");
    assert!(matches!(refusal.downcast_ref(), Some(Error::StateFolder { .. })), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn an_instance_whose_folder_was_copied_for_another_stops_and_says_so() -> Result<()> {
    let (mut rig, original, copy) = (Rig::new("copied").await?, tempdir()?, tempdir()?);
    drop(rig.start(original.path()).await?);
    for file in original.path().read_dir()? {
        let file = file?;
        std::fs::copy(file.path(), copy.path().join(file.file_name()))?;
    }
    let first = rig.start(original.path()).await?;
    let second = rig.launch(copy.path()).await?;
    let either = async {
        tokio::select! { () = first.stopping() => &first, () = second.stopping() => &second }
    };
    let failure = tokio::time::timeout(PATIENCE, either).await?.stop();
    assert!(matches!(failure, Err(Error::Replaced)), "{failure:?}");
    rig.add_to(20);
    rig.hear(20).await?;
    rig.assert_counted(20, 1);
    Ok(())
}

#[tokio::test]
async fn a_restored_task_recalls_who_is_queued_and_nobody_else() -> Result<()> {
    let (mut rig, first, second) = (Rig::new("queues").await?, tempdir()?, tempdir()?);
    // The first folder last saw the key in line, and must not serve it again.
    let mut heard = 0;
    for (folder, kind, said) in
        [(&first, "Queue", 1), (&first, "Add", 1), (&second, "Open", 2), (&first, "Open", 1)]
    {
        let _instance = rig.start(folder.path()).await?;
        rig.send("a", kind);
        heard += said;
        rig.hear(heard).await?;
    }
    let _instance = rig.start(first.path()).await?;
    rig.send("a", "Add");
    rig.hear(heard + 1).await?;
    assert_eq!(rig.said["a"], ["Queue 0", "Add 1", "Open 1", "Served 1", "Open 1", "Add 2"]);
    Ok(())
}
