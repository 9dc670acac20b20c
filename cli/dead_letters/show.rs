//! `sagastream dead-letters show`.

use super::route;
use crate::client::Connection;
use crate::exit::Exit;
use crate::output;
use crate::view::{self, Facts, block, heading, moment};
use anyhow::Result;
use sagastream_console::{Letter, LetterId};
use std::io::IsTerminal;

/// Show one dead letter: its attempts, their errors, and the message
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sagastream dead-letters show payment:3:17
  sagastream dead-letters show payment:3:17 --original > message.bin")]
pub(super) struct Args {
    /// The letter's id, from the list
    id: LetterId,
    /// Write only the message's own bytes, to a file or a pipe
    #[arg(long, conflicts_with = "json")]
    original: bool,
    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(Args { id, original, connection }: Args) -> Result<()> {
    let (client, route) = (connection.open()?, route(&id.to_string()));
    if original && std::io::stdout().is_terminal() {
        return Err(Exit::Usage
            .because("--original writes raw bytes: redirect them to a file or a pipe")
            .into());
    } else if original {
        return output::print(&client.bytes(&format!("/api/v1{route}/original")).await?);
    }
    view::show(&connection, &client.get(&route).await?, text)
}

fn text(letter: &Letter) -> String {
    let summary = &letter.summary;
    let mut facts = Facts::new();
    facts.add("Dead letter", Some(summary.id.to_string()));
    let by =
        letter.handled.as_ref().map(|it| format!(" by {} at {}: {}", it.author, moment(it.at), it.reason));
    facts.add("Status", Some(format!("{}{}", summary.status.name(), by.unwrap_or_default())));
    facts.add("At", Some(moment(summary.at)));
    facts.add("Saga", summary.saga_id.as_ref());
    facts.add("Step", summary.step.as_ref());
    let origin = letter.origin.as_ref();
    facts.add(
        "From",
        origin.map(|it| format!("{}, partition {}, offset {}", it.topic, it.partition, it.offset)),
    );

    let mut text = facts.render() + &heading("Error") + &block(&summary.error, "  ");
    if !letter.attempts.is_empty() {
        text += &heading("Attempts");
    }
    for attempt in &letter.attempts {
        text += &format!("  {}\n", moment(attempt.at));
        if attempt.error != summary.error {
            text += &block(&attempt.error, "    ");
        }
    }
    let form = if letter.text.is_some() { "" } else { ", in base64" };
    text += &heading(&format!("{}{form}", if letter.truncated { "The message's start" } else { "Message" }));
    text + &block(letter.text.as_deref().or(letter.base64.as_deref()).unwrap_or_default(), "  ")
}
