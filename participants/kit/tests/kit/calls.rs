//! Steps that call an outside system.

use crate::participant::{Participant, TYPES, note};
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use sagastream_kit::{CancellationToken, Error, Message, Outcome, OutsideStep, Transaction, Types};
use sagastream_proto::Intent::{Ask, Do, Undo};

/// The saga `slow` hangs, and the saga `broken` fails, until this is cancelled.
struct Remote(CancellationToken);

impl OutsideStep for Remote {
    const TYPES: Types = TYPES;

    fn check(&self, _: &Message) -> sagastream_kit::Result<()> {
        Ok(())
    }

    async fn apply(&self, command: &Message) -> sagastream_kit::Result<Outcome> {
        match command.saga_id() {
            "slow" => self.0.cancelled().await,
            "broken" if !self.0.is_cancelled() => return Err(Error::failed("it broke")),
            _ => {}
        }
        Ok(Outcome::applied())
    }

    async fn undo(&self, _: &Message) -> sagastream_kit::Result<()> {
        Ok(())
    }

    async fn record(
        &self,
        tx: &mut Transaction,
        applied: &[(&Message, &[u8])],
        undone: &[&Message],
    ) -> sagastream_kit::Result<()> {
        let applied = applied.iter().map(|(command, _)| format!("do {}", command.saga_id()));
        let undone = undone.iter().map(|command| format!("undo {}", command.saga_id()));
        for what in applied.chain(undone).collect::<Vec<_>>() {
            note(tx, what).await?;
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_slow_call_holds_up_no_other_and_is_finished_after_a_crash() -> Result<()> {
    let participant = Participant::new("slow").await?;
    let wire = &participant.wire;
    let first = participant.run(|service| service.outside_step(Remote(CancellationToken::new())));
    let slow = command("Act", Do, "slow", "{}");
    wire.send(&slow).await?;
    for intent in [Do, Ask, Undo] {
        assert_eq!(wire.exchange(&command("Act", intent, "slow", "{}")).await?.kind, "StillWorking");
    }
    for (intent, answer) in [(Do, "Applied"), (Undo, "Undone"), (Undo, "Undone"), (Do, "Refused")] {
        assert_eq!(wire.exchange(&command("Act", intent, "quick", "{}")).await?.kind, answer);
    }

    first.abort();
    let mended = CancellationToken::new();
    mended.cancel();
    participant.run(|service| service.outside_step(Remote(mended)));
    // A redelivery of the command may be told `StillWorking` first.
    while wire.reply_to(&slow).await?.kind != "Applied" {}
    assert_eq!(participant.effects().await?, ["do quick", "undo quick", "do slow"]);
    Ok(())
}

#[tokio::test]
async fn a_call_that_keeps_failing_is_a_dead_letter_and_never_a_refusal() -> Result<()> {
    let participant = Participant::new("broken").await?;
    let dead = Wire::new(&SERVERS.kafka, "broken.commands", "broken.dlt").await?;
    let mended = CancellationToken::new();
    participant.run(|service| service.outside_step(Remote(mended.clone())));
    let broken = command("Act", Do, "broken", "{}");
    dead.send(&broken).await?;
    assert!(String::from_utf8(dead.receive_bytes().await?.1)?.contains("it broke"));

    mended.cancel();
    participant.wire.send(&command("Act", Do, "broken", "{}")).await?;
    assert_eq!(participant.wire.reply_to(&broken).await?.kind, "Applied");
    assert_eq!(participant.effects().await?, ["do broken"]);
    Ok(())
}
