//! `sagastream list`: the sagas that match a filter.

use crate::client::Connection;
use crate::filter::{self, Filter};
use crate::output;
use crate::paging::{Paging, offer_more};
use crate::view::{self, Cell, Table, age, saga};
use anyhow::Result;
use sagastream_console::SagaRow;

/// List sagas, the newest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sagastream list --attention
  sagastream list --status running --step charge --older-than 5m --all")]
pub(crate) struct Args {
    /// The oldest first
    #[arg(long)]
    oldest: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(Args { oldest, filter, paging, connection }: Args) -> Result<()> {
    let order = if oldest { "oldest" } else { "newest" };
    let list =
        filter::fetch(&connection.open()?, &filter.read()?, order, paging.limit(), paging.cursor).await?;
    if connection.json {
        output::print(&view::json(&serde_json::to_string(&list)?))?;
    } else if list.sagas.is_empty() {
        output::note("No saga matches.\n");
    } else {
        output::print(&table(&list.sagas))?;
        offer_more(list.next_cursor.as_deref());
    }
    view::ensure_whole(view::gap(&list.coverage))
}

fn table(sagas: &[SagaRow]) -> String {
    let mut table = Table::new(&["ID", "SAGA", "STATUS", "STATE", ">AGE", "STEP", "CAUSE"]);
    for SagaRow { saga_id, started_at, label } in sagas {
        table.row([
            saga_id.into(),
            (&label.saga).into(),
            saga::status(label.status),
            (&label.state).into(),
            Cell::dim(&age(*started_at)),
            label.step.as_deref().unwrap_or_default().into(),
            saga::cause(label.cause),
        ]);
    }
    table.render("")
}
