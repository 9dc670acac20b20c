//! How much of a list is fetched.

use crate::output;
use crate::view::shell_word;

/// The most that one request asks for.
pub(crate) const PAGE: usize = 500;

#[derive(clap::Args)]
#[command(next_help_heading = "Paging")]
pub(crate) struct Paging {
    /// The most to show
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Show every match
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Go on where an earlier list has stopped
    #[arg(long, allow_hyphen_values = true)]
    pub cursor: Option<String>,
}

impl Paging {
    pub(crate) fn limit(&self) -> usize {
        if self.all { usize::MAX } else { self.limit as usize }
    }
}

pub(crate) fn offer_more(next_cursor: Option<&str>) {
    if let Some(cursor) = next_cursor {
        output::note(&format!("There are more. Add --all, or --cursor {}\n", shell_word(cursor)));
    }
}
