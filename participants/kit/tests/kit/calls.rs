//! Calls to an outside system that crash, time out, fail or succeed too late.

use crate::participant::Participant;
use crate::remote::{Mood, Remote, success};
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use sagastream_kit::Found;
use sagastream_proto::Intent::{self, Ask, Block, Do, Settle, Undo};
use sagastream_proto::{Envelope, Timestamp};
use sagastream_stack::wait_for;
use std::time::Duration;

fn act(intent: Intent, saga: &str) -> Envelope<'static> {
    command("Act", intent, saga, r#""ok""#)
}

async fn start(name: &'static str) -> Result<(Participant, Remote)> {
    let (participant, remote) = (Participant::new(name).await?, Remote::default());
    participant.run(|service| service.outside_step(remote.clone()));
    Ok((participant, remote))
}

#[tokio::test]
async fn a_slow_call_holds_up_no_other_and_after_a_crash_is_looked_up_before_it_is_made_again() -> Result<()>
{
    let (participant, remote) = (Participant::new("slow").await?, Remote::default());
    let first = participant.run(|service| service.outside_step(remote.clone()));
    for saga in ["arrived", "lost"] {
        remote.set(saga, Mood::Hangs { bars: true });
        participant.wire.send(&act(Do, saga)).await?;
        remote.called(saga, "apply", 1).await?;
    }
    assert_eq!(participant.wire.exchange(&act(Do, "quick")).await?.kind, "Applied");
    assert_eq!(remote.calls("quick"), ["apply"]);

    first.abort();
    remote.set("arrived", success());
    remote.set("lost", None);
    participant.run(|service| service.outside_step(remote.clone()));
    let mut unanswered = vec!["arrived", "lost"];
    while !unanswered.is_empty() {
        let reply = participant.wire.receive().await?;
        unanswered.retain(|saga| (*saga, "Applied") != (&*reply.saga_id, &*reply.kind));
    }
    assert_eq!(remote.calls("arrived"), ["apply", "look up"]);
    assert_eq!(remote.calls("lost"), ["apply", "look up", "apply"]);
    assert_eq!(participant.effects().await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn an_undo_that_timed_out_is_still_working_and_is_looked_up_before_it_is_made_again() -> Result<()> {
    let (participant, remote) = start("reversing").await?;
    let (wire, undo) = (&participant.wire, act(Undo, "saga"));
    wire.exchange(&act(Do, "saga")).await?;
    remote.set("saga", Mood::Down);
    wire.send(&undo).await?;
    for intent in [Do, Ask, Block, Undo, Settle] {
        assert_eq!(
            wire.exchange(&Envelope { applied: Some(true), ..act(intent, "saga") }).await?.kind,
            "StillWorking"
        );
    }

    remote.set("saga", Mood::Knows(Found::Barred));
    assert_eq!(wire.reply_to(&undo).await?.kind, "Undone");
    assert_eq!(remote.calls("saga")[..3], ["apply", "undo", "look up"]);
    assert_eq!(remote.count("saga", "undo"), 1);
    assert_eq!(participant.effects().await?, ["do saga", "undo saga"]);
    Ok(())
}

#[tokio::test]
async fn a_success_after_a_block_that_barred_nothing_is_sent_and_then_really_reversed() -> Result<()> {
    let (participant, remote) = start("late").await?;
    let (wire, late) = (&participant.wire, act(Do, "saga"));
    remote.set("saga", Mood::Hangs { bars: false });
    wire.send(&late).await?;
    for (intent, answer) in [(Block, "Blocked"), (Do, "Refused"), (Ask, "Refused"), (Undo, "Undone")] {
        assert_eq!(wire.exchange(&act(intent, "saga")).await?.kind, answer);
    }
    // Neither an empty look-up nor one that fails ends the watch.
    remote.called("saga", "look up", 1).await?;
    remote.set("saga", Mood::Broken);
    remote.called("saga", "look up", remote.count("saga", "look up") + 4).await?;

    remote.set("saga", success());
    let reply = wire.reply_to(&late).await?;
    assert_eq!((&*reply.kind, &*reply.payload), ("Applied", &br#"{"receipt":7}"#[..]));
    assert_eq!(wire.exchange(&act(Undo, "saga")).await?.kind, "Undone");
    assert_eq!((remote.count("saga", "apply"), remote.count("saga", "undo")), (1, 1));
    assert_eq!(participant.effects().await?, ["do saga", "undo saga"]);
    Ok(())
}

#[tokio::test]
async fn a_watch_backs_off_and_ends_when_the_key_is_barred_or_at_the_horizon() -> Result<()> {
    let (participant, remote) = start("watch").await?;
    let minutes_ago = |minutes: u64| Timestamp::from_millis(Timestamp::now().millis() - minutes * 60_000);
    for (saga, age) in [("barred", 0), ("recent", 40), ("old", 24 * 60), ("ancient", 0)] {
        let sent = |intent| Envelope { first_sent_at: Some(minutes_ago(age)), ..act(intent, saga) };
        remote.set(saga, Mood::Hangs { bars: false });
        participant.wire.send(&sent(Do)).await?;
        participant.wire.exchange(&sent(Block)).await?;
    }
    remote.set("barred", Mood::Knows(Found::Barred));
    let ancient = minutes_ago(0).millis() - Duration::from_secs(31 * 24 * 3600).as_millis() as u64;
    let age = "UPDATE sagastream.steps SET first_sent_at_ms = $1 WHERE saga_id = 'ancient'";
    participant.database.query(age, &[&ancient.cast_signed()]).await?;

    let next_looks = async || {
        let sql =
            "SELECT concat_ws(' ', saga_id, state, round(extract(epoch FROM sweep_at - now()) / 600) * 10)
                   FROM sagastream.steps ORDER BY saga_id";
        let rows = participant.database.query(sql, &[]).await?;
        let minutes = ["ancient watched", "barred blocked", "old watched 60", "recent watched 10"];
        Ok(rows.iter().map(|row| row.get::<_, &str>(0)).eq(minutes).then_some(()))
    };
    wait_for("the watches to back off or end", next_looks).await
}

#[tokio::test]
async fn a_call_that_keeps_failing_is_a_dead_letter_and_never_a_refusal() -> Result<()> {
    let (participant, remote) = start("broken").await?;
    let dead = Wire::new(&SERVERS.kafka, "broken.commands", "broken.dlt").await?;
    let broken = act(Do, "broken");
    remote.set("broken", Mood::Broken);
    dead.send(&broken).await?;
    assert!(String::from_utf8(dead.receive_bytes().await?.1)?.contains("it broke"));

    remote.set("broken", None);
    participant.wire.send(&act(Ask, "broken")).await?;
    assert_eq!(participant.wire.reply_to(&broken).await?.kind, "Applied");
    assert_eq!(participant.effects().await?, ["do broken"]);
    Ok(())
}

#[tokio::test]
async fn no_instance_calls_about_a_step_until_the_wait_that_was_asked_for_is_over() -> Result<()> {
    let (participant, remote) = (Participant::new("patient").await?, Remote::default());
    let first = participant.run(|service| service.outside_step(remote.clone()));
    let (wire, database, busy) = (&participant.wire, &participant.database, act(Do, "busy"));
    remote.set("busy", Mood::Busy(Duration::from_secs(3600)));
    wire.send(&busy).await?;
    let an_hour = "SELECT FROM sagastream.steps WHERE not_before - now() BETWEEN '55 min' AND '1 h'";
    wait_for("the wait", async || Ok(database.query(an_hour, &[]).await?.pop())).await?;
    first.abort();
    remote.set("busy", None);
    participant.run(|service| service.outside_step(remote.clone()));

    for intent in [Do, Ask, Block, Undo] {
        assert_eq!(wire.exchange(&act(intent, "busy")).await?.kind, "StillWorking");
    }
    // Another step is called and swept meanwhile, by a sweep that finds both due.
    remote.set("down", Mood::Down);
    wire.send(&act(Do, "down")).await?;
    remote.called("down", "apply", 1).await?;
    let look_ups = remote.count("down", "look up");
    database.query("UPDATE sagastream.steps SET sweep_at = now()", &[]).await?;
    remote.called("down", "look up", look_ups + 1).await?;
    assert_eq!(remote.calls("busy"), ["apply"]);

    database.query("UPDATE sagastream.steps SET not_before = now()", &[]).await?;
    assert_eq!(wire.reply_to(&busy).await?.kind, "Applied");
    assert_eq!(remote.calls("busy"), ["apply", "look up", "apply"]);
    Ok(())
}
