//! A command has one effect and one answer, wherever its handling is cut short.

use crate::participant::{Participant, Receipts};
use crate::servers::{JOIN_GROUP, OFFSET_COMMIT, Servers};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;
use sagastream_stack::wait_for;

const SAGA: &str = "saga";

fn only(receipts: &[i32]) -> Receipts {
    Receipts::from([(SAGA.into(), receipts.into())])
}

#[tokio::test]
async fn a_command_at_two_instances_at_once_has_one_effect_and_one_answer() -> Result<()> {
    let participant = Participant::new("twice").await?;
    participant.close_gate().await?;
    participant.send("Write", &[SAGA]).await?;
    let mut first = participant.start_instance("first")?;
    participant.wait_at_gate(1).await?;

    // The group takes the frozen instance for dead, and gives its command to the other.
    first.signal(Signal::SIGSTOP);
    let _second = participant.start_instance("second")?;
    participant.wait_at_gate(2).await?;
    first.signal(Signal::SIGCONT);
    participant.open_gate().await?;

    let both = async || Ok(participant.answers().await?.remove(SAGA).filter(|answers| answers.len() >= 2));
    let mut answers = wait_for("both instances to answer", both).await?;
    answers.dedup();
    assert_eq!(answers.len(), 1, "the answers differ: {answers:?}");
    participant.wait_until_idle().await?;
    assert_eq!(participant.receipts("effects").await?, only(&answers));
    assert_eq!(participant.dead_letters().await?, []);
    Ok(())
}

#[tokio::test]
async fn a_handler_that_is_killed_after_its_first_write_leaves_nothing() -> Result<()> {
    let participant = Participant::new("halfway").await?;
    participant.close_gate().await?;
    participant.send("Write", &[SAGA]).await?;
    let mut instance = participant.start_instance("instance")?;
    participant.wait_at_gate(1).await?;
    let writers = "pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL";
    assert!(participant.count(writers).await? > 0);

    instance.kill();
    participant.open_gate().await?;
    participant.wait_for_rows(writers, 0).await?;
    for table in ["effects", "sagastream.steps", "sagastream.outbox"] {
        assert_eq!(participant.count(table).await?, 0, "{table}");
    }
    assert_eq!(participant.uncommitted()?, Some(1));

    instance.respawn()?;
    participant.wait_until_idle().await?;
    // The run that was killed took receipt 1.
    assert_eq!(participant.receipts("effects").await?, only(&[2]));
    assert_eq!(participant.answers().await?, only(&[2]));
    Ok(())
}

#[tokio::test]
async fn a_kill_between_the_database_commit_and_the_offset_commit_gives_one_effect() -> Result<()> {
    let participant = Participant::new("between").await?;
    let mut instance = participant.start_instance("instance")?;
    // The group's first offsets are not the commit to catch.
    participant.wait_until_idle().await?;
    let mut commit = participant.servers.proxy.hold_request(OFFSET_COMMIT, "between.commands");
    participant.send("Write", &[SAGA]).await?;
    commit.caught().await?;

    instance.kill();
    drop(commit);
    assert_eq!(participant.receipts("effects").await?, only(&[1]));
    assert_eq!(participant.uncommitted()?, Some(1));

    instance.respawn()?;
    participant.wait_until_idle().await?;
    assert_eq!(participant.receipts("effects").await?, only(&[1]));
    assert_eq!(participant.answers().await?, only(&[1, 1]), "each delivery gets the first one's answer");
    Ok(())
}

#[tokio::test]
async fn a_kill_between_a_charge_and_its_record_gives_one_charge() -> Result<()> {
    let participant = Participant::new("charged").await?;
    participant.close_gate().await?;
    participant.send("Charge", &[SAGA]).await?;
    let mut instance = participant.start_instance("instance")?;
    participant.wait_at_gate(1).await?;
    // Then no copy of the command will come, and only the recorded intent says that there was a call.
    wait_for("the offset's commit", async || Ok((participant.uncommitted()? == Some(0)).then_some(())))
        .await?;

    instance.kill();
    participant.open_gate().await?;
    assert_eq!(participant.receipts("charges").await?, only(&[1]));
    assert_eq!(participant.count("effects").await?, 0);
    assert_eq!(participant.count("sagastream.steps WHERE state = 'calling'").await?, 1);

    instance.respawn()?;
    participant.wait_until_idle().await?;
    assert_eq!(participant.receipts("charges").await?, only(&[1]));
    assert_eq!(participant.count("effects").await?, 1);
    assert_eq!(participant.answers().await?, only(&[1]));
    Ok(())
}

#[tokio::test]
async fn one_poison_command_in_a_thousand_is_the_only_dead_letter_and_two_replays_have_one_effect()
-> Result<()> {
    let participant = Participant::new("poison").await?;
    let mut sagas: Vec<_> = (0..999).map(|n| format!("good-{n}")).collect();
    sagas.insert(617, SAGA.into());
    participant.sql.execute("INSERT INTO poisoned VALUES ($1)", &[&SAGA]).await?;
    participant.send("Write", &sagas).await?;
    let _instance = participant.start_instance("instance")?;
    participant.wait_until_idle().await?;

    let letters = participant.dead_letters().await?;
    let [letter] = &letters[..] else { panic!("not one dead letter: {letters:?}") };
    assert_eq!(letter.saga_id.as_deref(), Some(SAGA));
    let effects = participant.receipts("effects").await?;
    assert!(!effects.contains_key(SAGA), "the handler's write outlived its failure");
    assert_eq!((effects.len(), participant.count("effects").await?), (999, 999));
    assert_eq!(participant.count("sagastream.steps").await?, 999);
    assert_eq!(participant.answers().await?, effects);

    participant.sql.batch_execute("DELETE FROM poisoned").await?;
    let original = BASE64_STANDARD.decode(&letter.original)?;
    participant.send_bytes(SAGA, &original).await?;
    participant.send_bytes(SAGA, &original).await?;
    participant.wait_until_idle().await?;
    assert_eq!(participant.count("effects").await?, 1_000);
    let receipt = participant.receipts("effects").await?[SAGA][0];
    assert_eq!(participant.answers().await?[SAGA], [receipt; 2]);
    assert_eq!(participant.dead_letters().await?, letters);
    Ok(())
}

#[tokio::test]
async fn an_instance_whose_join_is_never_answered_joins_anew() -> Result<()> {
    let participant = Participant::new("unanswered").await?;
    let mut join = Servers::shared().await?.proxy.hold_response(JOIN_GROUP, "unanswered");
    participant.send("Write", &[SAGA]).await?;
    let _instance = participant.start_instance("instance")?;
    join.caught().await?;
    participant.wait_until_idle().await?;
    assert_eq!(participant.count("effects").await?, 1);
    Ok(())
}
