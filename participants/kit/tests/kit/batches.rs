//! Steps that take many commands at once.

use crate::participant::{Participant, TYPES, note};
use crate::servers::{SERVERS, Wire, command};
use anyhow::Result;
use sagastream_kit::{BatchStep, Message, Outcome, Selects, Transaction, Types};
use sagastream_proto::Intent::Do;
use sagastream_stack::wait_for;

/// Refuses the saga `refused`, and tries to write before it refuses `sneaky`.
struct Many;

impl BatchStep for Many {
    fn types(&self) -> Types {
        TYPES
    }

    async fn decide(
        &self,
        rows: &mut Selects<'_>,
        commands: &[&Message],
    ) -> sagastream_kit::Result<Vec<Outcome>> {
        if commands.iter().any(|command| command.saga_id() == "sneaky") {
            rows.query("WITH it AS (INSERT INTO effects (what) VALUES ('sneaked')) SELECT", &[]).await?;
        }
        let outcome = |command: &&Message| match command.saga_id() {
            "refused" | "sneaky" => Outcome::Refused("no".into()),
            _ => Outcome::applied(),
        };
        Ok(commands.iter().map(outcome).collect())
    }

    async fn apply(&self, tx: &mut Transaction, accepted: &[&Message]) -> sagastream_kit::Result<()> {
        for command in accepted {
            note(tx, format!("do {}", command.saga_id())).await?;
        }
        Ok(())
    }

    async fn undo(&self, _: &mut Transaction, _: &[&Message]) -> sagastream_kit::Result<()> {
        unreachable!("no undo is sent")
    }
}

#[tokio::test]
async fn a_batch_can_write_nothing_for_a_command_that_it_refuses() -> Result<()> {
    let participant = Participant::new("batch").await?;
    let dead = Wire::new(&SERVERS.kafka, "batch.commands", "batch.dlt").await?;
    let commands = ["first", "refused", "sneaky", "last"].map(|saga| command("Act", Do, saga, "{}"));
    for command in &commands {
        dead.send_bytes("one", command.encoding, &command.encode()).await?;
    }
    participant.run(|service| service.batch_step(Many));

    assert!(String::from_utf8(dead.receive_bytes().await?.1)?.contains("may only SELECT"));
    assert_eq!(participant.wire.reply_to(&commands[1]).await?.kind, "Refused");
    let effects = async || Ok((participant.effects().await? == ["do first", "do last"]).then_some(()));
    wait_for("the accepted commands", effects).await
}
