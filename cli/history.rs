//! `sagastream history`: all that has happened to one saga, and what caused each thing.

use crate::client::{Connection, saga_route};
use crate::signature::not_blank;
use crate::view::{self, Cell, Table, counted, moment, plain, span};
use anyhow::Result;
use console::Style;
use sagastream_console::SagaHistory;

/// Show what has happened to one saga, with the cause of each entry
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  sagastream history order-5001

CAUSE is the entry that sent what this one answers, or has timed out on.")]
pub(crate) struct Args {
    /// The saga's id
    #[arg(value_parser = not_blank)]
    id: String,
    /// Also show the messageId of each message that it sent
    #[arg(long)]
    messages: bool,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(Args { id, messages, connection }: Args) -> Result<()> {
    let answer = connection.open()?.get(&format!("{}/history", saga_route(&id))).await?;
    view::show(&connection, &answer, |history| text(history, messages))
}

fn text(SagaHistory { saga_id, history, history_dropped }: &SagaHistory, messages: bool) -> String {
    let Some(first) = history.first() else { return format!("{} has no history to show.\n", plain(saga_id)) };
    let mut table = Table::new(&[">#", ">CAUSE", ">AFTER", "STATE", "EVENT"]);
    for entry in history {
        let after = entry.at.since(first.at);
        let after = if after.as_secs() < 60 { format!("{:.3}s", after.as_secs_f64()) } else { span(after) };
        table.row([
            entry.number.to_string().into(),
            Cell::dim(&entry.caused_by.map(|cause| format!("← {cause}")).unwrap_or_default()),
            Cell::dim(&after),
            Cell::styled(&entry.state, Style::new().cyan()),
            (&entry.event).into(),
        ]);
        for sent in entry.sent.iter().filter(|_| messages) {
            let message = format!("  {} {}", sent.kind, sent.message_id.as_deref().unwrap_or_default());
            table.row(["".into(), "".into(), "".into(), "".into(), Cell::dim(&message)]);
        }
    }
    let dropped = match *history_dropped {
        0 => String::new(),
        lost => format!("The history is full, and has lost {}.\n", counted(lost.into(), "event")),
    };
    format!("{}, from {}\n{}{dropped}", plain(saga_id), moment(first.at), table.render(""))
}
