//! `sagastream status`: the application at a glance, with what needs a person first.

use crate::client::Connection;
use crate::view::{self, Cell, Facts, Table, age, counted, heading, number, plain, saga, shell_word};
use anyhow::Result;
use console::Style;
use sagastream_console::{CountGroup, Health, Overview, TrendPoint};
use sagastream_topology::{Cause, Status};

/// The trend's points in a minute.
const RECENT_POINTS: usize = 12;

/// Show what needs a person, then what is under way
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream status")]
pub(crate) struct Args {
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(Args { connection }: Args) -> Result<()> {
    let answer = connection.open()?.get("/overview").await?;
    view::show(&connection, &answer, text)?;
    view::ensure_whole(view::gap(&answer.value.coverage))
}

fn text(overview: &Overview) -> String {
    let mut text = attention(overview);
    let is_under_way = |group: &&CountGroup| !group.label.needs_person && group.oldest_started_at.is_some();
    let under_way = saga::groups(overview.groups.iter().filter(is_under_way));
    if !under_way.is_empty() {
        text += &(heading("Under way") + &under_way.render("  "));
    }
    if !overview.participants.is_empty() {
        text += &(heading("Participants") + &participants(&overview.participants));
    }
    format!("{}\n{}", text.trim_start_matches('\n'), totals(overview))
}

fn attention(overview: &Overview) -> String {
    let mut table = Table::new(&[">", ""]);
    let mut item = |count, what: String, command: String| {
        table.row([Cell::styled(&number(count), Style::new().red().bold()), what.into()]);
        table.row(["".into(), Cell::dim(&command)]);
    };
    for CountGroup { label, count, oldest_started_at } in &overview.groups {
        let (true, Some(what), Some(step)) = (label.needs_person, &label.what, &label.step) else { continue };
        let oldest = oldest_started_at.map(|at| format!(", the oldest {}", age(at))).unwrap_or_default();
        let (saga, step, cause) =
            (shell_word(&label.saga), shell_word(step), label.cause.map_or("", Cause::name));
        let state = shell_word(&label.state);
        item(
            *count,
            format!("{} in {}{oldest}: {what}", label.saga, label.state),
            format!("sagastream list --saga {saga} --state {state} --step {step} --cause {cause}"),
        );
    }
    if let Some(count @ 1..) = overview.dead_letters {
        let what = if count == 1 { "open dead letter" } else { "open dead letters" };
        item(count, what.into(), "sagastream dead-letters list".into());
    }
    if !table.is_empty() {
        heading("Needs a person") + &table.render("  ")
    } else if overview.coverage.partial || overview.dead_letters.is_none() {
        heading("Nothing needs a person, in what could be read")
    } else {
        heading("Nothing needs a person")
    }
}

fn participants(participants: &[Health]) -> String {
    let mut table = Table::new(&["NAME", ">CONSUMERS", ">LAG"]);
    for Health { participant, consumers, lag, lag_is_estimate, .. } in participants {
        let consumers = match consumers {
            None => Cell::dim("unknown"),
            Some(0) => Cell::styled("none", Style::new().red()),
            Some(count) => count.to_string().into(),
        };
        let about = if *lag_is_estimate { "about " } else { "" };
        let lag = lag.map_or(Cell::dim("unknown"), |lag| format!("{about}{}", number(lag)).into());
        table.row([participant.into(), consumers, lag]);
    }
    table.render("  ")
}

fn totals(overview: &Overview) -> String {
    let of_status = |status: &Status| {
        let groups = overview.groups.iter().filter(|group| group.label.status == *status);
        let count: u64 = groups.map(|group| group.count).sum();
        (count > 0).then(|| format!("{} {}", number(count), status.name()))
    };
    let sagas: Vec<_> = Status::ALL.iter().filter_map(of_status).collect();
    let (running, total) = (overview.tasks.running, counted(overview.tasks.total.into(), "task"));
    let mut facts = Facts::new();
    facts.add("Application", Some(format!("{}, with {running} of {total} running", plain(&overview.app))));
    facts.add("Sagas", Some(if sagas.is_empty() { "none".into() } else { sagas.join(", ") }));
    facts.add("Last minute", rates(&overview.trend[overview.trend.len().saturating_sub(RECENT_POINTS)..]));
    facts.add("Dead letters", overview.dead_letters.is_none().then_some("not read yet"));
    facts.render()
}

fn rates(points: &[TrendPoint]) -> Option<String> {
    let mean = |rate: fn(&TrendPoint) -> f64| points.iter().map(rate).sum::<f64>() / points.len() as f64;
    (!points.is_empty()).then(|| {
        format!(
            "{:.1} started, {:.1} completed and {:.1} compensated a second",
            mean(|point| point.started_per_second),
            mean(|point| point.completed_per_second),
            mean(|point| point.compensated_per_second)
        )
    })
}
