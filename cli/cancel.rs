//! `sagastream cancel`: turns sagas back.

use crate::action::{Step, Target};
use crate::signature::not_blank;
use sagastream_console::CancelRequest;

/// Turn sagas back, unless they are past the point of no return
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sagastream cancel order-5001 --reason 'the customer has called'
  sagastream cancel --status running --prefix test- --reason 'left from a load test'")]
pub(crate) struct Args {
    /// Why. It goes into the saga's outcome, and is required with a filter
    #[arg(long, value_name = "TEXT", value_parser = not_blank, required_unless_present_any = ["id", "dry_run"])]
    reason: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(Args { reason, target }: Args) -> anyhow::Result<()> {
    target.act("Cancel", Step::OnlyFilters, &CancelRequest { reason }).await
}
