//! The parts of sagas that several verbs show.

use super::{Cell, Table, age, number, plain};
use console::{Style, style};
use sagastream_console::{CountGroup, SagaDetail};
use sagastream_topology::{Cause, Status};

fn colour(status: Status) -> Style {
    match status {
        Status::Running => Style::new().cyan(),
        Status::Compensating | Status::Compensated => Style::new().yellow(),
        Status::Parked | Status::Abandoned => Style::new().red(),
        Status::Completed => Style::new().green(),
    }
}

pub(crate) fn status(status: Status) -> Cell {
    Cell::styled(status.name(), colour(status))
}

/// As `--cause` takes it.
pub(crate) fn cause(cause: Option<Cause>) -> Cell {
    let colour = if cause.is_some_and(Cause::needs_person) { Style::new().red() } else { Style::new() };
    Cell::styled(cause.map(Cause::name).unwrap_or_default(), colour)
}

/// Where a saga is, and the instance's explanation of why.
pub(crate) fn explanation(SagaDetail { description: saga, explanation, .. }: &SagaDetail) -> String {
    let (id, status) = (plain(&saga.saga_id), colour(saga.status).apply_to(saga.status.name()));
    let state = saga.state.as_deref().map(|state| format!(" ({})", plain(state))).unwrap_or_default();
    let sentences: String = explanation.iter().map(|sentence| format!("  {}\n", plain(sentence))).collect();
    format!("{} is {status}{state}\n{sentences}", style(id).bold())
}

pub(crate) fn groups<'a>(groups: impl IntoIterator<Item = &'a CountGroup>) -> Table {
    let groups = Vec::from_iter(groups);
    let differ =
        |a: &CountGroup, b: &CountGroup| a.label.saga == b.label.saga && a.label.version != b.label.version;
    let has_versions = groups.iter().any(|a| groups.iter().any(|b| differ(a, b)));
    let mut table = Table::new(&[">COUNT", "SAGA", "VERSION", "STATUS", "STATE", "STEP", "CAUSE", ">OLDEST"]);
    for CountGroup { label, count, oldest_started_at } in groups {
        table.row([
            number(*count).into(),
            (&label.saga).into(),
            Cell::dim(if has_versions { &label.version } else { "" }),
            status(label.status),
            (&label.state).into(),
            label.step.as_deref().unwrap_or_default().into(),
            cause(label.cause),
            Cell::dim(&oldest_started_at.map(age).unwrap_or_default()),
        ]);
    }
    table
}
