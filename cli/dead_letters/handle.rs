//! `sagastream dead-letters replay` and `discard`.

use super::{Filter, gap, route};
use crate::bulk::{self, Caution, Fate, Preview};
use crate::client::Connection;
use crate::exit::Exit;
use crate::signature::{Signature, not_blank};
use crate::view::{self, Table, number, plain, shortened};
use anyhow::Result;
use sagastream_console::{Handling, Letter, LetterId, LetterStatus, LetterSummary};
use std::collections::BTreeMap;

const KINDS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub(super) struct Args {
    /// One letter's id. Without it, every open letter that matches the filter
    #[arg(conflicts_with_all = ["letter_filter", "error"])]
    id: Option<LetterId>,
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    filter: Filter,
    /// Some of their error's text
    #[arg(long, value_name = "TEXT", value_parser = not_blank, help_heading = "Filter")]
    error: Option<String>,
    #[command(flatten)]
    caution: Caution,
    #[command(flatten)]
    connection: Connection,
}

pub(super) async fn run(args: Args, verb: &'static str) -> Result<()> {
    let Args { id, signature, filter, error, caution, connection } = args;
    let client = connection.open()?;
    let body = Handling { author: signature.author()?, reason: signature.reason() };
    let send = async |id: &str| {
        client.post::<Letter>(&format!("{}/{}", route(id), verb.to_lowercase()), &body).await
    };
    if let Some(id) = id.map(String::from) {
        let done = |letter: &Letter| format!("{} is {}.\n", plain(&id), letter.summary.status.name());
        return view::show(&connection, &send(&id).await?, done);
    }
    if filter.owner.is_none() && filter.saga_id.is_none() && error.is_none() {
        return Err(Exit::Usage
            .because("give a letter's id, or a filter: --owner, --saga-id or --error")
            .into());
    }
    let mut page = filter.fetch(&client, "open", usize::MAX, None).await?;
    page.dead_letters.retain(|letter| letter.error.contains(error.as_deref().unwrap_or_default()));
    // The oldest first, as they were first sent.
    let ids = page.dead_letters.iter().rev().map(|letter| letter.id.to_string()).collect();
    let preview =
        Preview { verb, noun: "dead letter", ids, summary: kinds(&page.dead_letters), gap: gap(&page) };
    let act = async |id: &str| match client.get::<Letter>(&route(id)).await?.value.summary.status {
        LetterStatus::Open => send(id).await.map(|_| Fate::Applied),
        _ => Ok(Fate::Skipped),
    };
    bulk::run(preview, &caution, connection.json, act).await
}

/// The commonest owners and errors.
fn kinds(letters: &[LetterSummary]) -> String {
    let mut counts = BTreeMap::<_, u64>::new();
    for letter in letters {
        *counts.entry((&letter.owner, shortened(&letter.error, 80))).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut table = Table::new(&[">COUNT", "OWNER", "ERROR"]);
    for ((owner, error), count) in counts.iter().take(KINDS_SHOWN) {
        table.row([number(*count).into(), owner.into(), error.into()]);
    }
    let others: u64 = counts.iter().skip(KINDS_SHOWN).map(|(_, count)| count).sum();
    if others > 0 {
        table.row([number(others).into(), "".into(), "with other errors".into()]);
    }
    table.render("  ")
}
