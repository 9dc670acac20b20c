//! `sagastream retry`: gives sagas fresh attempts.

use crate::action::{Step, Target};
use crate::signature::Signature;
use sagastream_console::RetryRequest;

/// Send again what sagas wait for, with fresh attempts
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sagastream retry order-5001 --reason 'payment is back'
  sagastream retry --status parked --step charge --reason 'payment is back'

With --step, only that step is retried. For an abandoned saga, that undoes a step which was left standing.")]
pub(crate) struct Args {
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(Args { signature, target }: Args) -> anyhow::Result<()> {
    let step = target.filter.step.clone();
    let request = RetryRequest { author: signature.author()?, reason: signature.reason(), step };
    target.act("Retry", Step::IsActedOn, &request).await
}
