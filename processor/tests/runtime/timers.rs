//! Timers are durable, fire once, and give way to messages that were already waiting.

use crate::broker::Broker;
use crate::counter::REMINDER;
use crate::rig::{COMPACT, RUNNING, Rig, metric, reaches};
use anyhow::Result;
use kafka_protocol::messages::ApiKey;
use sagastream_stack::wait_for;
use tempfile::tempdir;

#[tokio::test]
async fn each_timer_fires_once_whether_its_state_is_in_memory_stored_or_rebuilt() -> Result<()> {
    const KEYS: usize = 25_000;
    let (mut rig, first, second) = (Rig::new("timers").await?, tempdir()?, tempdir()?);
    let mut instance = rig.start(first.path()).await?;
    for round in 0..2 {
        (0..KEYS).for_each(|key| rig.send(&format!("key-{key}"), "Remind"));
        rig.hear(KEYS * (2 * round + 1)).await?;
        if round == 1 {
            drop(instance);
            instance = rig.start(second.path()).await?;
        }
        rig.hear(KEYS * (2 * round + 2)).await?;
    }
    rig.send("last", "Remind");
    rig.hear(KEYS * 4 + 2).await?;
    assert_eq!(rig.said.remove("last").unwrap(), ["Remind 0", "Due 0"]);
    for (key, said) in &rig.said {
        assert_eq!(said, &["Remind 0", "Due 0", "Remind 0", "Due 0"], "{key}");
    }
    Ok(())
}

#[tokio::test]
async fn an_overdue_timer_waits_for_the_messages_that_came_in_time() -> Result<()> {
    let (mut rig, state) = (Rig::new("overdue").await?, tempdir()?);
    let instance = rig.start(state.path()).await?;
    rig.send("answered", "Remind");
    rig.send("unanswered", "Remind");
    rig.hear(2).await?;
    drop(instance);

    // The answer is far behind other messages when the deadline passes.
    let filler = crate::rig::message("answered", "Add");
    (0..60_000).for_each(|_| rig.send_raw(None, "answered", filler.as_bytes()));
    rig.send("answered", "Dismiss");
    rig.flush()?;
    tokio::time::sleep(REMINDER).await;

    let _instance = rig.start(state.path()).await?;
    rig.hear(60_004).await?;
    assert_eq!(rig.said["unanswered"], ["Remind 0", "Due 0"]);
    assert_eq!(rig.said["answered"].last().unwrap(), "Dismiss 60000");
    assert_eq!(rig.said["answered"].len(), 60_002);
    Ok(())
}

#[tokio::test]
async fn a_hundred_thousand_deadlines_that_fall_due_together_each_fire_once_while_new_keys_go_on()
-> Result<()> {
    const KEYS: usize = 100_000;
    const DUE: &str = r#"saga_events_total{event="due"}"#;
    const ADDED: &str = r#"saga_events_total{event="added"}"#;
    let (mut rig, state) = (Rig::shaped("avalanche", 1, &[COMPACT]).await?, tempdir()?);
    let instance = rig.launch_victim(state.path()).await?;
    reaches(&instance, RUNNING, 1).await?;

    // No timer fires until Kafka says where the input ends, so all are due when it does.
    let silence = Broker::shared().await?.hold_all(ApiKey::ListOffsets, &rig.input);
    (0..KEYS).for_each(|key| rig.send(&format!("key-{key}"), "Remind"));
    rig.hear(KEYS).await?;
    tokio::time::sleep(REMINDER).await;
    assert_eq!(metric(&instance, DUE), 0);
    drop(silence);

    let (mut new_keys, mut added_meanwhile) = (0, Vec::new());
    wait_for("every deadline", async || {
        rig.send(&format!("new-{new_keys}"), "Add");
        new_keys += 1;
        let (before, added, after) =
            (metric(&instance, DUE), metric(&instance, ADDED), metric(&instance, DUE));
        let is_over = after >= KEYS as u64;
        added_meanwhile.extend((before > 0 && !is_over).then_some(added));
        Ok(is_over.then_some(()))
    })
    .await?;
    assert!(added_meanwhile.first() < added_meanwhile.last(), "new keys waited for all the deadlines");
    rig.send("new-last", "Add");
    rig.hear(2 * KEYS + new_keys + 1).await?;
    for (key, said) in &rig.said {
        let expected: &[&str] = if key.starts_with("new") { &["Add 1"] } else { &["Remind 0", "Due 0"] };
        assert_eq!(said, expected, "{key}");
    }
    Ok(())
}
