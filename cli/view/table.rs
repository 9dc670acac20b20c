//! Columns that line up.

use super::plain;
use console::{Alignment, Style, measure_text_width, pad_str};

/// Rows under a heading. A column with no text in any row is left out.
pub(crate) struct Table {
    columns: Vec<(&'static str, Alignment)>,
    rows: Vec<Vec<Cell>>,
}

/// Any text, made safe for a terminal.
pub(crate) struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub(crate) fn styled(text: &str, style: Style) -> Self {
        Self { text: plain(text), style }
    }

    pub(crate) fn dim(text: &str) -> Self {
        Self::styled(text, Style::new().dim())
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(text.as_ref(), Style::new())
    }
}

impl Table {
    /// A title that begins with `>` aligns its column to the right. With only empty titles there is no heading.
    pub(crate) fn new(titles: &[&'static str]) -> Self {
        let column = |title: &&'static str| match title.strip_prefix('>') {
            Some(title) => (title, Alignment::Right),
            None => (*title, Alignment::Left),
        };
        Self { columns: titles.iter().map(column).collect(), rows: Vec::new() }
    }

    pub(crate) fn row<const N: usize>(&mut self, cells: [Cell; N]) {
        debug_assert_eq!(N, self.columns.len());
        self.rows.push(cells.into());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whole lines, each begun with `indent`.
    pub(crate) fn render(&self, indent: &str) -> String {
        let heading: Vec<_> = self.columns.iter().map(|(title, _)| Cell::dim(title)).collect();
        let width = |column: usize| {
            let widest = self.rows.iter().map(|row| measure_text_width(&row[column].text)).max();
            widest.filter(|&width| width > 0).map(|width| (column, width.max(heading[column].text.len())))
        };
        let shown: Vec<_> = (0..self.columns.len()).filter_map(width).collect();
        let line = |row: &Vec<Cell>| {
            let cells = shown.iter().map(|&(column, width)| {
                let Cell { text, style } = &row[column];
                let text = if text.is_empty() { String::new() } else { style.apply_to(text).to_string() };
                pad_str(&text, width, self.columns[column].1, None).into_owned()
            });
            format!("{indent}{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
        };
        let has_heading = shown.iter().any(|&(column, _)| !heading[column].text.is_empty());
        has_heading.then_some(&heading).into_iter().chain(&self.rows).map(line).collect()
    }
}
