//! `sagastream tasks`: which instance runs each task, and how far behind it is.

use crate::client::Connection;
use crate::view::{self, Cell, Table, number};
use anyhow::Result;
use console::Style;
use sagastream_console::Tasks;
use sagastream_processor::TaskPhase;

/// List the tasks and instances, with lag and the progress of restores
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream tasks --url http://saga-1:7400")]
pub(crate) struct Args {
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(Args { connection }: Args) -> Result<()> {
    let answer = connection.open()?.get("/tasks").await?;
    view::show(&connection, &answer, |tasks| format!("{}\n{}", task_table(tasks), instance_table(tasks)))?;
    view::ensure_whole(view::gap(&answer.value.coverage))
}

fn task_table(tasks: &Tasks) -> String {
    let mut table = Table::new(&[">TASK", "OWNER", "PHASE", ">LAG", ">TO RESTORE", "OBSTACLE"]);
    for task in &tasks.tasks {
        let phase = match task.phase {
            TaskPhase::Running => Cell::styled("running", Style::new().green()),
            TaskPhase::Restoring => Cell::styled("restoring", Style::new().yellow()),
            TaskPhase::Standby | TaskPhase::Elsewhere => Cell::styled("unknown", Style::new().red()),
        };
        let left = Some(task.records_left).filter(|_| task.phase == TaskPhase::Restoring);
        let [lag, left] =
            [task.lag, left].map(|it| it.map(|it| number(it.unsigned_abs())).unwrap_or_default());
        table.row([
            task.task.to_string().into(),
            task.owner.as_deref().unwrap_or("none").into(),
            phase,
            lag.into(),
            left.into(),
            task.obstacle.as_deref().unwrap_or_default().into(),
        ]);
    }
    table.render("")
}

fn instance_table(tasks: &Tasks) -> String {
    let mut table = Table::new(&["INSTANCE", "REACHED", ">RUNNING", ">STANDBY"]);
    for instance in &tasks.instances {
        let reached = if instance.reachable { "yes".into() } else { Cell::styled("no", Style::new().red()) };
        let known = |count: u32| if instance.reachable { count.to_string().into() } else { "".into() };
        table.row([(&instance.address).into(), reached, known(instance.running), known(instance.standby)]);
    }
    table.render("")
}
