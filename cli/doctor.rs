//! `sagastream doctor`: checks an application, and gives a remedy for each fault.

mod checks;

use crate::client::{Answer, Client, Connection};
use crate::exit::Exit;
use crate::output;
use crate::view::{self, Cell, Table, counted};
use anyhow::Result;
use console::Style;
use futures_util::future::join_all;
use sagastream_console::{Definitions, Overview, Tasks};
use serde::Serialize;
use std::time::SystemTime;

/// Check the instances, participants and sagas, with a remedy for each fault
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  sagastream doctor

The exit code is 10 if a check fails, and 6 if the instance does not answer. A warning leaves it 0.")]
pub(crate) struct Args {
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    result: Level,
    finding: String,
    remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Failure,
}

impl Check {
    fn ok(name: &'static str, finding: impl Into<String>) -> Self {
        Self { name, result: Level::Ok, finding: finding.into(), remedy: None }
    }

    fn warning(name: &'static str, finding: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { result: Level::Warning, remedy: Some(remedy.into()), ..Self::ok(name, finding) }
    }

    fn failure(name: &'static str, finding: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { result: Level::Failure, ..Self::warning(name, finding, remedy) }
    }
}

pub(crate) async fn run(Args { connection }: Args) -> Result<()> {
    let (checks, exit) = match examine(&connection.open()?).await {
        Ok(checks) => (checks, Exit::Unhealthy),
        Err(error) => {
            let remedy = "If an instance runs there, read its log, and check that it can reach Kafka.";
            (vec![Check::failure("instance", format!("{error:#}"), remedy)], Exit::Unreachable)
        }
    };
    let is_healthy = checks.iter().all(|check| check.result != Level::Failure);
    let report = serde_json::json!({ "healthy": is_healthy, "checks": checks });
    output::print(&if connection.json { view::json(&report.to_string()) } else { text(&checks) })?;
    if is_healthy { Ok(()) } else { exit.silently() }
}

async fn examine(client: &Client) -> Result<Vec<Check>> {
    let Answer::<Tasks> { value: tasks, date, .. } = client.get("/tasks").await?;
    let clock = checks::clock(date, SystemTime::now());
    let (ready, overview, definitions, views) = tokio::join!(
        client.bytes("/ready"),
        client.get::<Overview>("/overview"),
        client.get::<Definitions>("/definitions"),
        views_of_others(client, &tasks),
    );
    let overview = overview?.value;
    let mut all = vec![checks::readiness(client.url(), &overview.app, ready.err()), checks::tasks(&tasks)];
    all.push(checks::peers(client.url(), &tasks, &views));
    all.extend(overview.participants.iter().map(checks::participant));
    all.extend([checks::sagas(&overview), checks::dead_letters(overview.dead_letters)]);
    all.extend([checks::versions(&definitions?.value), clock]);
    Ok(all)
}

/// Each other instance's address, and the tasks as it sees them, if it can be asked from here.
async fn views_of_others<'a>(client: &Client, tasks: &'a Tasks) -> Vec<(&'a str, Option<Tasks>)> {
    let is_other = |address: &&str| tasks.instances.len() > 1 && *address != client.url();
    let others =
        tasks.instances.iter().filter(|it| it.reachable).map(|it| it.address.as_str()).filter(is_other);
    let ask = async |address: &str| Some(Client::new(address).ok()?.get("/tasks").await.ok()?.value);
    join_all(others.map(async |address| (address, ask(address).await))).await
}

fn text(checks: &[Check]) -> String {
    let mut table = Table::new(&["", "", ""]);
    for Check { name, result, finding, remedy } in checks {
        let mark = match result {
            Level::Ok => Cell::styled("ok", Style::new().green()),
            Level::Warning => Cell::styled("warn", Style::new().yellow()),
            Level::Failure => Cell::styled("FAIL", Style::new().red().bold()),
        };
        table.row([mark, name.into(), finding.into()]);
        if let Some(remedy) = remedy {
            table.row(["".into(), "".into(), Cell::dim(&format!("→ {remedy}"))]);
        }
    }
    let count = |level| checks.iter().filter(|check| check.result == level).count() as u64;
    let summary = match (count(Level::Failure), count(Level::Warning)) {
        (0, 0) => "All is well".into(),
        (0, warnings) => counted(warnings, "warning"),
        (failures, 0) => counted(failures, "failure"),
        (failures, warnings) => {
            format!("{} and {}", counted(failures, "failure"), counted(warnings, "warning"))
        }
    };
    format!("{}\n{summary}.\n", table.render(""))
}
