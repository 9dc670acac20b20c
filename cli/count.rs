//! `sagastream count`: how many sagas match a filter, by how they stand.

use crate::client::{Connection, with_query};
use crate::filter::{self, Filter};
use crate::view::{self, counted, saga};
use anyhow::Result;
use sagastream_console::Counts;

/// Count sagas by status, state, step and cause
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sagastream count --newer-than 1h
  sagastream count --status parked --json | jq .total")]
pub(crate) struct Args {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(Args { filter, connection }: Args) -> Result<()> {
    let route = with_query("/counts", filter::parameters(&filter.read()?));
    let answer = connection.open()?.get(&route).await?;
    view::show(&connection, &answer, |counts: &Counts| {
        let at_least = if counts.coverage.partial { "At least " } else { "" };
        format!("{at_least}{}\n{}", counted(counts.total, "saga"), saga::groups(&counts.groups).render("  "))
    })?;
    view::ensure_whole(view::gap(&answer.value.coverage))
}
