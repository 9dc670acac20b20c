//! `sagastream dead-letters list`.

use super::{Filter, gap};
use crate::client::Connection;
use crate::output;
use crate::paging::{Paging, offer_more};
use crate::view::{self, Cell, Table, age, shortened};
use anyhow::Result;
use sagastream_console::LetterSummary;

/// List dead letters, the newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream dead-letters list --owner payment")]
pub(super) struct Args {
    /// Which letters
    #[arg(long, default_value = "open", value_parser = ["open", "replayed", "discarded", "all"])]
    status: String,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(Args { status, filter, paging, connection }: Args) -> Result<()> {
    let page = filter.fetch(&connection.open()?, &status, paging.limit(), paging.cursor).await?;
    if connection.json {
        output::print(&view::json(&serde_json::to_string(&page)?))?;
    } else if page.dead_letters.is_empty() {
        output::note(&format!("No {}dead letter matches.\n", if status == "open" { "open " } else { "" }));
    } else {
        output::print(&table(&page.dead_letters))?;
        offer_more(page.next_cursor.as_deref());
    }
    view::ensure_whole(gap(&page))
}

fn table(letters: &[LetterSummary]) -> String {
    let mut table = Table::new(&["ID", ">AGE", "STATUS", "SAGA", "STEP", "ERROR"]);
    for letter in letters {
        table.row([
            letter.id.to_string().into(),
            Cell::dim(&age(letter.at)),
            letter.status.name().into(),
            shortened(letter.saga_id.as_deref().unwrap_or_default(), 48).into(),
            shortened(letter.step.as_deref().unwrap_or_default(), 24).into(),
            shortened(&letter.error, 80).into(),
        ]);
    }
    table.render("")
}
