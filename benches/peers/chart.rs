//! The summary as an SVG: a panel of bars for each measure, each from zero, with the runs' range.

use crate::phases::Load;
use crate::results::{Measure, Results, Spread};
use crate::subjects::Subject::{
    self, RestateEngine, RestateShop, Sagastream, Shop, StreamsLatency, StreamsThroughput,
};

const MARGIN: usize = 20;
const PANEL_WIDTH: usize = 450;
const LINE_HEIGHT: usize = 24;
const NAME_WIDTH: f64 = 180.0;
const LONGEST_BAR: f64 = 175.0;

struct Panel(&'static str, Load, Measure, &'static [Subject]);

const ENGINES: &[Subject] = &[Sagastream, StreamsThroughput, RestateEngine];
const SHOPS: &[Subject] = &[Shop, RestateShop];

/// Two to a row. Restate's CPU includes its log's, so it isn't set against an orchestrator's alone.
const PANELS: [Panel; 8] = [
    Panel("Sagas a second", Load::Saturated, Measure::Rate, ENGINES),
    Panel("Orchestrator's peak memory", Load::Saturated, Measure::Memory, ENGINES),
    Panel("Orchestrator's CPU a saga", Load::Saturated, Measure::Cpu, &[Sagastream, StreamsThroughput]),
    Panel(
        "CPU a saga, with broker and load",
        Load::Saturated,
        Measure::WholeCpu,
        &[Sagastream, StreamsThroughput],
    ),
    Panel("p99 at 200 orders/s", Load::LIGHT, Measure::P99, &[Sagastream, StreamsLatency]),
    Panel("p99 at 5,000 orders/s", Load::HEAVY, Measure::P99, &[Sagastream, StreamsLatency]),
    Panel("The whole shop's orders a second", Load::Saturated, Measure::Rate, SHOPS),
    Panel("The whole shop's p99 at 200 orders/s", Load::LIGHT, Measure::P99, SHOPS),
];

/// Leaves out what hasn't run.
pub(crate) fn draw(results: &Results) -> String {
    let filled: Vec<_> = PANELS
        .iter()
        .map(|panel| (panel, panel.bars(results)))
        .filter(|(_, bars)| !bars.is_empty())
        .collect();
    let (mut panels, mut top) = (String::new(), MARGIN + 10);
    for row in filled.chunks(2) {
        for (column, (panel, bars)) in row.iter().enumerate() {
            let left = MARGIN + column * PANEL_WIDTH;
            panels += &format!("<g transform=\"translate({left} {top})\">\n{}</g>\n", panel.draw(bars));
        }
        top += LINE_HEIGHT * (2 + row.iter().map(|(_, bars)| bars.len()).max().unwrap_or(0));
    }
    format!(
        include_str!("chart.svg.in"),
        width = 2 * PANEL_WIDTH + MARGIN,
        height = top + MARGIN,
        panels = panels,
        MARGIN = MARGIN,
        foot = top,
        conditions = results.conditions(),
    )
}

impl Panel {
    fn bars(&self, results: &Results) -> Vec<(Subject, Spread)> {
        let &Self(_, load, measure, subjects) = self;
        subjects
            .iter()
            .filter_map(|&subject| Some((subject, results.spread(subject, load, measure)?)))
            .collect()
    }

    fn draw(&self, bars: &[(Subject, Spread)]) -> String {
        let &Self(title, _, measure, _) = self;
        let better = if measure == Measure::Rate { "higher" } else { "lower" };
        let mut svg = format!(
            "<text><tspan class=\"title\">{title}</tspan><tspan class=\"note\" dx=\"8\">{better} is better</tspan></text>\n"
        );
        let figures = bars.iter().flat_map(|(_, spread)| [spread.median, spread.most]);
        let full = figures.filter(|figure| figure.is_finite()).fold(f64::MIN_POSITIVE, f64::max);
        let x = |figure: f64| NAME_WIDTH + LONGEST_BAR * (figure / full).min(1.0);
        for (line, &(subject, Spread { least, median, most })) in (1..).zip(bars) {
            let (y, class) = (line * LINE_HEIGHT, if subject.is_ours() { "ours" } else { "peer" });
            svg += &format!("<text y=\"{y}\">{subject}</text>");
            let mut end = NAME_WIDTH;
            if median.is_finite() {
                let (top, width) = (y - 13, x(median) - NAME_WIDTH);
                svg +=
                    &format!(r#"<rect class="{class}" x="{end}" y="{top}" width="{width:.1}" height="16"/>"#);
                end = x(most) + 6.0;
            }
            if median.is_finite() && least < most {
                svg += &format!(
                    r#"<path class="range" d="M{:.1} {}v6m0-3H{:.1}m0-3v6"/>"#,
                    x(least),
                    y - 8,
                    x(most)
                );
            }
            svg += &format!("<text x=\"{end:.1}\" y=\"{y}\">{}</text>\n", measure.show(median));
        }
        svg
    }
}
