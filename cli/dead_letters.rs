//! `sagastream dead-letters`: messages that could not be handled.

mod handle;
mod list;
mod show;

use crate::client::{Answer, Client, escape, with_query};
use crate::signature::not_blank;
use anyhow::Result;
use sagastream_console::LetterPage;

/// List, show, replay or discard messages that could not be handled
#[derive(clap::Args)]
#[command(
    disable_help_subcommand = true,
    after_help = "\
Examples:
  sagastream dead-letters list
  sagastream dead-letters replay payment:3:17 --reason 'the handler is fixed'"
)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    List(list::Args),
    Show(show::Args),
    /// Send dead letters' messages again, to where they came from
    #[command(after_help = "\
Examples:
  sagastream dead-letters replay payment:3:17 --reason 'the handler is fixed'
  sagastream dead-letters replay --owner payment --error 'unknown currency' --reason 'VND is added'")]
    Replay(handle::Args),
    /// Close dead letters without sending their messages again
    #[command(after_help = "\
Examples:
  sagastream dead-letters discard payment:3:17 --reason 'a test message'
  sagastream dead-letters discard --owner payment --dry-run")]
    Discard(handle::Args),
}

pub(crate) async fn run(Args { verb }: Args) -> Result<()> {
    match verb {
        Verb::List(args) => list::run(args).await,
        Verb::Show(args) => show::run(args).await,
        Verb::Replay(args) => handle::run(args, "Replay").await,
        Verb::Discard(args) => handle::run(args, "Discard").await,
    }
}

#[derive(clap::Args)]
#[group(id = "letter_filter")]
#[command(next_help_heading = "Filter")]
struct Filter {
    /// The participant or the application that could not handle them
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    owner: Option<String>,
    /// The saga that they belong to
    #[arg(long, value_name = "ID", value_parser = not_blank)]
    saga_id: Option<String>,
}

impl Filter {
    /// The newest `limit` letters after `cursor`, from as many pages as that takes.
    async fn fetch(
        &self,
        client: &Client,
        status: &str,
        limit: usize,
        mut cursor: Option<String>,
    ) -> Result<LetterPage> {
        let mut all =
            LetterPage { dead_letters: vec![], total: 0, next_cursor: None, partial: false, note: None };
        loop {
            let parameters = [
                ("owner", self.owner.clone()),
                ("sagaId", self.saga_id.clone()),
                ("status", Some(status.into())),
                ("limit", Some((limit - all.dead_letters.len()).min(crate::paging::PAGE).to_string())),
                ("cursor", cursor),
            ];
            let Answer::<LetterPage> { value: page, .. } =
                client.get(&with_query("/dead-letters", parameters)).await?;
            all.dead_letters.extend(page.dead_letters);
            (all.total, all.partial, all.note) =
                (page.total, all.partial || page.partial, all.note.or(page.note));
            cursor = page.next_cursor;
            if cursor.is_none() || all.dead_letters.len() >= limit {
                return Ok(LetterPage { next_cursor: cursor, ..all });
            }
        }
    }
}

/// Why there may be more letters.
pub(crate) fn gap(page: &LetterPage) -> Option<String> {
    page.partial.then(|| crate::view::plain(page.note.as_deref().unwrap_or("not every letter is read")))
}

fn route(id: &str) -> String {
    format!("/dead-letters/{}", escape(id))
}
