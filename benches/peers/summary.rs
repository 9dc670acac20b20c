//! The tables at the end: every subject's figures, and ours against the bars.

use crate::phases::Load;
use crate::results::{Measure, Results, Spread, rounded};
use crate::subjects::Subject::{self, RestateShop, Sagastream, Shop, StreamsLatency, StreamsThroughput};
use Goal::{Figure, Ratio};
use clap::ValueEnum;

/// What our median must reach: at least for a rate, and at most for the rest.
#[derive(Clone, Copy)]
enum Goal {
    /// Times the peer's.
    Ratio(f64),
    Figure(f64),
}

struct Comparison {
    work: &'static str,
    /// Ours, and the peer.
    sides: [Subject; 2],
    of: (Load, Measure),
    /// The bar, and the aim.
    goals: [Goal; 2],
}

const COMPARISONS: [Comparison; 7] = [
    Comparison {
        work: "Orchestrator's CPU a saga, saturated",
        sides: [Sagastream, StreamsThroughput],
        of: (Load::Saturated, Measure::Cpu),
        goals: [Ratio(1.0 / 2.0), Ratio(1.0 / 3.0)],
    },
    Comparison {
        work: "Sagas a second",
        sides: [Sagastream, StreamsThroughput],
        of: (Load::Saturated, Measure::Rate),
        goals: [Ratio(1.5), Ratio(2.0)],
    },
    Comparison {
        work: "Peak memory, saturated",
        sides: [Sagastream, StreamsThroughput],
        of: (Load::Saturated, Measure::Memory),
        goals: [Ratio(1.0 / 4.0), Ratio(1.0 / 8.0)],
    },
    Comparison {
        work: "p99 at 200 orders/s",
        sides: [Sagastream, StreamsLatency],
        of: (Load::LIGHT, Measure::P99),
        goals: [Ratio(1.0), Ratio(1.0 / 2.0)],
    },
    Comparison {
        work: "p99 at 5,000 orders/s",
        sides: [Sagastream, StreamsLatency],
        of: (Load::HEAVY, Measure::P99),
        goals: [Ratio(2.0 / 3.0), Ratio(1.0 / 2.0)],
    },
    Comparison {
        work: "The shop's orders a second",
        sides: [Shop, RestateShop],
        of: (Load::Saturated, Measure::Rate),
        goals: [Ratio(3.0), Figure(5_000.0)],
    },
    Comparison {
        work: "The shop's p99 at 200 orders/s",
        sides: [Shop, RestateShop],
        of: (Load::LIGHT, Measure::P99),
        goals: [Figure(100.0), Ratio(1.0)],
    },
];

const COLUMNS: [(&str, Measure); 6] = [
    ("Sagas/s", Measure::Rate),
    ("Orchestrator, µs a saga", Measure::Cpu),
    ("All, µs a saga", Measure::WholeCpu),
    ("Orchestrator, MB", Measure::Memory),
    ("p50, ms", Measure::P50),
    ("p99, ms", Measure::P99),
];

pub(crate) fn print(results: &Results) {
    println!("\n{}", results.conditions());
    let loads = [Load::Saturated, Load::LIGHT, Load::HEAVY].into_iter();
    let rows = loads.flat_map(|load| Subject::value_variants().iter().map(move |&subject| (subject, load)));
    print_table(
        &[&["Subject", "Load", "Runs"][..], &COLUMNS.map(|(title, _)| title)].concat(),
        rows.filter_map(|(subject, load)| figures_row(results, subject, load)).collect(),
    );
    if results.runs.iter().flat_map(|run| &run.phases).any(|figures| figures.is_disturbed()) {
        println!(
            "\nIn a disturbed run, other programs used over a tenth of the CPU time. It still counts above."
        );
    }
    print_table(
        &["Work", "Ours", "Peer", "Peer's", "Ratio", "Bar", "Aim"],
        COMPARISONS.iter().filter_map(|comparison| comparison.row(results)).collect(),
    );
}

fn figures_row(results: &Results, subject: Subject, load: Load) -> Option<Vec<String>> {
    let runs = results.figures(subject, load).count();
    let disturbed = results.figures(subject, load).filter(|figures| figures.is_disturbed()).count();
    let flag = if disturbed > 0 { format!(", {disturbed} DISTURBED") } else { String::new() };
    let mut row = vec![subject.to_string(), load.to_string(), format!("{runs}{flag}")];
    for (_, measure) in COLUMNS {
        let Spread { least, median, most } = results.spread(subject, load, measure)?;
        let range =
            if least < most { format!(" ({} to {})", rounded(least), rounded(most)) } else { String::new() };
        row.push(rounded(median) + &range);
    }
    Some(row)
}

impl Comparison {
    /// `None` unless both sides have run.
    fn row(&self, results: &Results) -> Option<Vec<String>> {
        let (load, measure) = self.of;
        let [ours, peers] = self.sides.map(|subject| results.spread(subject, load, measure));
        let (ours, peers) = (ours?.median, peers?.median);
        let [bar, aim] = self.goals.map(|goal| {
            let (limit, text) = match goal {
                Ratio(ratio) => (ratio * peers, format!("{}x", (ratio * 1e3).round() / 1e3)),
                Figure(figure) => (figure, measure.show(figure)),
            };
            let met =
                ours.is_finite() && if measure == Measure::Rate { ours >= limit } else { ours <= limit };
            format!("{text}: {}", if met { "met" } else { "MISSED" })
        });
        let ratio = if (ours + peers).is_finite() { format!("{:.2}x", ours / peers) } else { "none".into() };
        let peer = self.sides[1].to_string();
        Some(vec![self.work.into(), measure.show(ours), peer, measure.show(peers), ratio, bar, aim])
    }
}

/// As Markdown, with its columns in line. Prints nothing if there are no rows.
fn print_table(titles: &[&str], mut rows: Vec<Vec<String>>) {
    if rows.is_empty() {
        return;
    }
    rows.insert(0, titles.iter().map(ToString::to_string).collect());
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..titles.len()).map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    println!();
    for row in rows {
        let cells: Vec<String> =
            row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        println!("| {} |", cells.join(" | "));
    }
}
