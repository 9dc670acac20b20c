//! How the demo draws. Colour and motion are for a terminal: a pipe gets plain lines.

use console::style;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

/// Prints a line. Unlike `println!`, it doesn't panic once the reader has gone.
pub(crate) fn say(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub(crate) fn heading(text: &str) -> String {
    format!("\n{}", style(text).bold())
}

pub(super) fn ticked(text: &str) -> String {
    format!("  {} {text}", style("✓").green())
}

/// Something under way, shown with a spinner.
pub(crate) struct Task(ProgressBar);

impl Task {
    pub(crate) fn start(what: impl Into<String>) -> Self {
        let spinner = drawing(None, "  {spinner:.cyan} {msg}").with_message(what.into());
        spinner.enable_steady_tick(Duration::from_millis(80));
        Self(spinner)
    }

    pub(crate) fn finish(self) {
        self.0.finish_and_clear();
        let took = format!("({:.1} s)", self.0.elapsed().as_secs_f64());
        say(ticked(&format!("{} {}", self.0.message(), style(took).dim())));
    }
}

/// The orders' progress. It goes away when dropped.
pub(super) struct Bar {
    bar: ProgressBar,
    total: usize,
}

impl Bar {
    pub(super) fn new(total: usize) -> Self {
        Self { bar: drawing(Some(total as u64), "  {bar:40.cyan} {msg}"), total }
    }

    pub(super) fn show(&self, accepted: usize, ended: usize) {
        let text = format!("{accepted} accepted, {ended} ended");
        let quarter = |count: usize| 4 * count / self.total;
        if self.bar.is_hidden()
            && ended < self.total
            && quarter(ended) > quarter(self.bar.position() as usize)
        {
            say(format!("  {text}"));
        }
        self.bar.set_message(text);
        self.bar.set_position(ended as u64);
    }
}

fn drawing(length: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is a constant");
    let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::stdout());
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
