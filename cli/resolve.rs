//! `sagastream resolve`: a person's word on what became of a step.

use crate::action::{Step, Target};
use crate::payload::Payload;
use crate::signature::Signature;
use sagastream_console::ResolveRequest;

/// Say what became of a step, once you have found out by other means
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("verdict").required(true),
    mut_arg("step", |step| step.required(true).help("The step to resolve").help_heading(None)),
    after_help = "\
Examples:
  sagastream resolve order-5001 --step charge --applied --reason 'the bank shows the charge'
  sagastream resolve --status parked --step charge --not-applied --reason 'none reached the bank'

The participant is told too, so that a late command cannot apply the step again. --payload is the step's result,
for the steps that follow."
)]
pub(crate) struct Args {
    /// The step's effect stands
    #[arg(long, group = "verdict")]
    applied: bool,
    /// It never had its effect, or that has been undone
    #[arg(long, group = "verdict", conflicts_with = "payload")]
    not_applied: bool,
    #[command(flatten)]
    payload: Payload,
    #[command(flatten)]
    signature: Signature,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(Args { applied, payload, signature, target, .. }: Args) -> anyhow::Result<()> {
    let (author, reason, payload) = (signature.author()?, signature.reason(), payload.read()?);
    let step = target.filter.step.clone().unwrap_or_default();
    target.act("Resolve", Step::IsActedOn, &ResolveRequest { author, reason, step, applied, payload }).await
}
