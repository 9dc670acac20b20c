//! `sagastream describe`: where one saga is, and why.

use crate::client::{Connection, saga_route};
use crate::output;
use crate::signature::not_blank;
use crate::view::{self, Cell, Facts, Table, age, block, heading, moment, plain, saga, shell_word};
use anyhow::Result;
use console::Style;
use sagastream_console::{Payloads, SagaDetail};
use sagastream_topology::{Action, Description, StepPhase, Verb};

/// Show where one saga is, why, and what can be done about it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream describe order-5001")]
pub(crate) struct Args {
    /// The saga's id
    #[arg(value_parser = not_blank)]
    id: String,
    /// Also show its input, its steps' results and its events
    #[arg(long)]
    payloads: bool,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(Args { id, payloads, connection }: Args) -> Result<()> {
    let (client, route) = (connection.open()?, saga_route(&id));
    let saga = client.get::<SagaDetail>(&route).await?;
    if !payloads {
        return view::show(&connection, &saga, text);
    }
    let payloads = client.get::<Payloads>(&format!("{route}/payloads")).await?.value;
    output::print(&if connection.json {
        let mut both = serde_json::to_value(&saga.value)?;
        both["payloads"] = serde_json::to_value(payloads)?;
        view::json(&both.to_string())
    } else {
        text(&saga.value) + &payload_text(&payloads)
    })
}

fn text(detail: &SagaDetail) -> String {
    let saga = &detail.description;
    let mut facts = Facts::new();
    facts.add("Saga", saga.saga.as_ref().map(|name| format!("{name}, version {}", saga.version)));
    facts.add("Started", Some(format!("{}, {} ago", moment(saga.started_at), age(saga.started_at))));
    facts.add("Kept until", saga.expires_at.map(moment));
    facts.add("Trace", detail.trace_id.as_ref());
    let mut text = format!("{}\n{}", saga::explanation(detail), facts.render());
    if !saga.steps.is_empty() {
        text += &format!("\n{}", steps(saga));
    }
    if !detail.actions.is_empty() {
        text += &heading("Possible now");
        text.extend(detail.actions.iter().map(|action| format!("  {}\n", command(&saga.saga_id, action))));
    }
    text
}

fn steps(saga: &Description) -> String {
    let mut table = Table::new(&["STEP", "PARTICIPANT", "PHASE"]);
    for step in &saga.steps {
        let style = Style::new();
        let (words, style) = match step.phase {
            StepPhase::NotSent => ("not sent", style.dim()),
            StepPhase::Skipped => ("skipped", style.dim()),
            StepPhase::Queued => ("queued", style.cyan()),
            StepPhase::Listening => ("waiting for its event", style.cyan()),
            StepPhase::Awaiting => ("waiting for an answer", style.cyan()),
            StepPhase::Undoing => ("being undone", style.yellow()),
            StepPhase::Applied => ("applied", style.green()),
            StepPhase::Refused => ("refused", style.yellow()),
            StepPhase::InDoubt => ("in doubt", style.yellow()),
            StepPhase::Undone => ("undone", style.yellow()),
            StepPhase::Stuck => ("stuck", style.red()),
        };
        let participant = step.participant.as_deref().unwrap_or_default();
        table.row([(&step.step).into(), participant.into(), Cell::styled(words, style)]);
    }
    table.render("")
}

/// The command line that takes an action.
fn command(id: &str, Action { action, step, event }: &Action) -> String {
    let id = shell_word(id);
    let step = step.as_deref().map(|step| format!(" --step {}", shell_word(step))).unwrap_or_default();
    match action {
        Verb::Cancel => format!("sagastream cancel {id}"),
        Verb::Retry => format!("sagastream retry {id}{step} --reason TEXT"),
        Verb::Resolve => format!("sagastream resolve {id}{step} --reason TEXT (--applied | --not-applied)"),
        Verb::Abandon => format!("sagastream abandon {id} --reason TEXT"),
        Verb::Event => format!("sagastream event {id} {}", shell_word(event.as_deref().unwrap_or_default())),
    }
}

fn payload_text(Payloads { parts, results, events, .. }: &Payloads) -> String {
    let mut text = String::new();
    for (kind, payloads) in [("Input", parts), ("Result of", results), ("Event", events)] {
        for payload in payloads {
            let form = if payload.base64.is_some() { " (protobuf, in base64)" } else { "" };
            text += &heading(&format!("{kind} {}{form}", plain(&payload.name)));
            text += &block(payload.text.as_deref().or(payload.base64.as_deref()).unwrap_or_default(), "  ");
        }
    }
    if text.is_empty() { "\nIt holds no payload.\n".into() } else { text }
}
