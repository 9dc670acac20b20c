//! A long outage of Postgres.

use crate::participant::Participant;
use anyhow::Result;
use sagastream_stack::{DataFolder, Postgres};
use std::time::Duration;

#[tokio::test]
async fn postgres_down_for_a_minute_makes_no_dead_letter() -> Result<()> {
    let mut postgres = Postgres::start(&DataFolder::temporary()?).await?;
    let mut participant = Participant::on("blackout", &postgres).await?;
    let mut instance = participant.start_instance("instance")?;

    // The crash takes two transactions with it: a charge's record, and a handler's.
    participant.close_gate().await?;
    participant.send("Charge", &["charged"]).await?;
    participant.wait_at_gate(1).await?;
    participant.send("Write", &["halfway"]).await?;
    participant.wait_at_gate(2).await?;
    postgres.kill();

    for second in 0..60 {
        participant.send("Write", &[format!("during-{second}")]).await?;
        // The outage's length is what is tested, so this is a fixed time.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    instance.check()?;
    assert!(participant.uncommitted()? >= Some(61), "an offset is ahead of its command's effect");

    postgres.restart().await?;
    participant.sql = participant.connect().await?;
    participant.wait_until_idle().await?;
    assert_eq!(participant.dead_letters().await?, []);
    let mut effects = participant.receipts("effects").await?;
    assert_eq!((effects.len(), participant.count("effects").await?), (62, 62));
    assert_eq!(participant.count("charges").await?, 1);

    // A charge is answered with the outside system's receipt.
    effects.extend(participant.receipts("charges").await?);
    let mut answers = participant.answers().await?;
    answers.values_mut().for_each(Vec::dedup);
    assert_eq!(answers, effects);
    Ok(())
}
