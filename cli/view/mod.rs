//! How answers are shown. Colour is for a terminal, and nobody's text reaches one unescaped.

pub(crate) mod saga;
mod table;
mod words;

pub(crate) use table::{Cell, Table};
pub(crate) use words::{age, block, counted, moment, number, plain, shell_word, shortened, span};

use crate::client::{Answer, Connection};
use crate::exit::Exit;
use crate::output;
use anyhow::Result;
use console::style;
use sagastream_console::Coverage;
use std::collections::BTreeMap;

/// Prints an answer as the instance wrote it under `--json`, and otherwise as `text` words it.
pub(crate) fn show<T>(to: &Connection, answer: &Answer<T>, text: impl FnOnce(&T) -> String) -> Result<()> {
    output::print(&if to.json { json(&answer.json) } else { text(&answer.value) })
}

pub(crate) fn json(json: &str) -> String {
    words::plain_json(json.trim_end()) + "\n"
}

/// A line of its own, after an empty one.
pub(crate) fn heading(text: &str) -> String {
    format!("\n{}\n", style(text).bold())
}

/// What an answer lacks and why, unless it is whole.
pub(crate) fn gap(coverage: &Coverage) -> Option<String> {
    let mut tasks = BTreeMap::<_, Vec<_>>::new();
    for missing in &coverage.missing {
        tasks.entry(&missing.reason).or_default().push(missing.task);
    }
    let lacks =
        tasks.iter().map(|(reason, tasks)| format!("it lacks {} ({})", task_list(tasks), plain(reason)));
    coverage.partial.then(|| lacks.collect::<Vec<_>>().join("; "))
}

/// Such as `task 3` or `tasks 3, 4`.
pub(crate) fn task_list(tasks: &[u32]) -> String {
    let numbers: Vec<_> = tasks.iter().map(u32::to_string).collect();
    format!("task{} {}", if tasks.len() == 1 { "" } else { "s" }, numbers.join(", "))
}

pub(crate) fn ensure_whole(gap: Option<String>) -> Result<()> {
    gap.map_or(Ok(()), |gap| Err(Exit::Partial.because(format!("this answer is partial: {gap}")).into()))
}

/// Named values, one a line.
pub(crate) struct Facts(Table);

impl Facts {
    pub(crate) fn new() -> Self {
        Self(Table::new(&["", ""]))
    }

    pub(crate) fn add(&mut self, name: &str, value: Option<impl Into<Cell>>) {
        if let Some(value) = value {
            self.0.row([Cell::dim(name), value.into()]);
        }
    }

    pub(crate) fn render(&self) -> String {
        self.0.render("")
    }
}
