//! `sagastream definitions`: each version of each saga, and how many run on it.

use crate::client::Connection;
use crate::view::{self, Cell, Table, number};
use anyhow::Result;
use sagastream_console::Definitions;

/// List the versions of the definitions, with the number of sagas on each
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sagastream definitions")]
pub(crate) struct Args {
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(Args { connection }: Args) -> Result<()> {
    let answer = connection.open()?.get("/definitions").await?;
    view::show(&connection, &answer, text)?;
    view::ensure_whole(view::gap(&answer.value.coverage))
}

fn text(Definitions { definitions, .. }: &Definitions) -> String {
    let mut table = Table::new(&["SAGA", "VERSION", "USE", ">OPEN", ">TOTAL", "STEPS"]);
    for row in definitions {
        let steps: Vec<_> = row.steps.iter().map(|step| step.step.as_str()).collect();
        table.row([
            (&row.saga).into(),
            (&row.version).into(),
            if row.current { "current".into() } else { Cell::dim("old") },
            number(row.open).into(),
            number(row.total).into(),
            steps.join(", ").into(),
        ]);
    }
    table.render("")
}
