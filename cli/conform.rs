//! `sagastream conform`: tests a running participant against the protocol.

use crate::confirm::confirm;
use crate::{output, saga_file};
use anyhow::{Result, ensure};
use sagastream_conform::{Sample, Settings, Trial};
use sagastream_proto::Encoding;
use sagastream_transport::KafkaSettings;
use std::path::PathBuf;
use std::time::Duration;

const EXAMPLE: &str = r#"In any JSON, {{number}} and {{text}} become values that differ from case to case. @FILE reads it from a file.

Example:
  sagastream conform order.toml --step reserve \
    --payload '{"orderId": {{number}}, "items": [{"sku": "HEADSET-01", "qty": 1}]}' \
    --refused '{"orderId": {{number}}, "items": [{"sku": "NO-SUCH-SKU", "qty": 1}]}'"#;

/// Test a running participant against the protocol. This causes real effects
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    /// The saga's definition
    file: PathBuf,
    /// The step whose participant is tested
    #[arg(long, value_name = "NAME")]
    step: String,
    /// A payload that succeeds
    #[arg(long, value_name = "JSON", value_parser = json)]
    payload: String,
    /// A payload that is refused
    #[arg(long, value_name = "JSON", value_parser = json)]
    refused: Option<String>,
    /// An earlier step's result, or the event that this step judges. Give each that the step takes
    #[arg(long, value_name = "STEP=JSON", value_parser = result)]
    result: Vec<(String, String)>,
    /// Replaces a --result in the cases that are to be refused
    #[arg(long, value_name = "STEP=JSON", value_parser = result)]
    refused_result: Vec<(String, String)>,
    /// json or protobuf. For protobuf, write field numbers as keys: {"1": {{number}}}
    #[arg(long, default_value = "json")]
    encoding: Encoding,
    /// The first case's {{number}}; the others count up from it [default: random, over 1,000,000,000]
    #[arg(long, value_name = "N")]
    first_number: Option<u32>,
    /// Kafka's brokers, with commas between
    #[arg(long, value_name = "HOST:PORT", default_value = "localhost:9092")]
    brokers: String,
    /// How long to wait for each answer
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
    /// Agree to the real effects without being asked
    #[arg(long)]
    yes: bool,
}

fn json(argument: &str) -> Result<String, String> {
    let Some(path) = argument.strip_prefix('@') else { return Ok(argument.into()) };
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn result(argument: &str) -> Result<(String, String), String> {
    let (step, value) = argument.split_once('=').ok_or("write it as STEP=JSON")?;
    Ok((step.trim().into(), json(value)?))
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let definition = saga_file::read(&args.file)?;
    let accepted = Sample { payload: args.payload, results: args.result.into_iter().collect() };
    let refused = (args.refused.is_some() || !args.refused_result.is_empty()).then(|| Sample {
        payload: args.refused.unwrap_or_else(|| accepted.payload.clone()),
        results: accepted.results.clone().into_iter().chain(args.refused_result).collect(),
    });
    let settings = Settings {
        kafka: KafkaSettings::new(args.brokers),
        encoding: args.encoding,
        accepted,
        refused,
        first_number: args.first_number,
        patience: Duration::from_secs(args.timeout),
    };
    let trial = Trial::new(&definition, &args.step, settings)?;
    eprintln!("{}", trial.warning());
    if !args.yes {
        confirm("Go on?")?;
    }
    let report = trial.run().await?;
    output::print(&report.to_string())?;
    ensure!(report.failures() == 0, "the participant does not follow the protocol in step `{}`", args.step);
    ensure!(report.unsent() == 0, "Kafka did not take every command, so the test is incomplete");
    Ok(())
}
