//! `sagastream abandon`: gives sagas up.

use crate::action::{Step, Target};
use crate::signature::Signature;
use sagastream_console::AbandonRequest;

/// Give sagas up, leaving their effects standing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sagastream abandon order-5001 --reason 'settled with the customer by phone'
  sagastream abandon --status parked --older-than 7d --dry-run

Nothing is undone. The saga needs a person until each effect is undone (retry --step) or accepted (resolve).")]
pub(crate) struct Args {
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(Args { signature, target }: Args) -> anyhow::Result<()> {
    let request = AbandonRequest { author: signature.author()?, reason: signature.reason() };
    target.act("Abandon", Step::OnlyFilters, &request).await
}
