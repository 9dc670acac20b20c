//! One action on many sagas or dead letters: previewed, confirmed, paced, and accounted for.

mod report;

use crate::confirm::confirm;
use crate::exit::Exit;
use crate::output;
use crate::view::{counted, number};
use anyhow::Result;
use futures_util::stream::{self, StreamExt};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use report::Report;
use std::pin::pin;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;
use tokio::time::MissedTickBehavior;

const MAX_UNDER_WAY: usize = 32;
/// How often progress is told where there is no terminal to draw it on.
const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "With a filter")]
pub(crate) struct Caution {
    /// Show what matches, and change nothing
    #[arg(long, conflicts_with = "id")]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    /// The most to act on in a second
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
}

/// What a filter has matched. Nothing else is acted on.
pub(crate) struct Preview {
    /// Such as `Retry`.
    pub verb: &'static str,
    /// Such as `saga`.
    pub noun: &'static str,
    pub ids: Vec<String>,
    /// The matches, summed up in whole lines.
    pub summary: String,
    /// Why more may match.
    pub gap: Option<String>,
}

/// What became of one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Applied,
    Pending,
    Skipped,
    Refused(String),
    Failed(String),
    NotTried,
}

impl Fate {
    fn of_error(error: &anyhow::Error) -> Self {
        match Exit::of(error) {
            Some(Exit::NotFound) => Self::Skipped,
            Some(Exit::Refused | Exit::Usage) => Self::Refused(error.to_string()),
            _ => Self::Failed(format!("{error:#}")),
        }
    }
}

pub(crate) async fn run(
    preview: Preview,
    caution: &Caution,
    json: bool,
    act: impl AsyncFn(&str) -> Result<Fate>,
) -> Result<()> {
    let Preview { verb, noun, ids, summary, gap } = &preview;
    let count = counted(ids.len() as u64, noun);
    let mut text = match ids.len() {
        0 => format!("No {noun} matches.\n"),
        1 => format!("{count} matches:\n{summary}"),
        _ => format!("{count} match:\n{summary}"),
    };
    text.extend(gap.iter().map(|gap| format!("This preview is partial, so more may match: {gap}\n")));
    if caution.dry_run {
        let matches = serde_json::json!({ "matched": ids.len(), "ids": ids, "partial": gap.is_some() });
        output::print(&if json { crate::view::json(&matches.to_string()) } else { text })?;
        return if gap.is_some() { Exit::Partial.silently() } else { Ok(()) };
    }
    output::note(&text);
    if !caution.yes && !ids.is_empty() {
        confirm(&format!("{verb} {count}?"))?;
    }
    let report = Report::new(&preview, perform(ids, caution.rate, act).await?);
    output::print(&if json { report.to_json() } else { report.to_text() })?;
    report.verdict()
}

/// The fate of each id. After Ctrl-C it begins no more, and awaits those that are under way.
async fn perform(ids: &[String], rate: u32, act: impl AsyncFn(&str) -> Result<Fate>) -> Result<Vec<Fate>> {
    let stop = sagastream_transport::stop_on_signal()?;
    let mut pace = tokio::time::interval(Duration::from_secs(1) / rate);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let pace = Mutex::new(pace);
    let turn = async |next| {
        pace.lock().await.tick().await;
        next
    };
    let attempt = async |(index, id): (usize, &String)| (index, act(id).await);
    let begun = stream::iter(ids.iter().enumerate()).then(turn).take_until(stop.cancelled());
    let mut ended = pin!(begun.map(attempt).buffer_unordered(MAX_UNDER_WAY));

    let style = ProgressStyle::with_template("  {bar:40.cyan} {human_pos} of {human_len}, {eta} left")?;
    let bar = ProgressBar::new(ids.len() as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    let (mut fates, mut told) = (vec![Fate::NotTried; ids.len()], Instant::now());
    while let Some((index, fate)) = ended.next().await {
        fates[index] = fate.unwrap_or_else(|error| Fate::of_error(&error));
        bar.inc(1);
        if bar.is_hidden() && told.elapsed() >= PROGRESS_PERIOD {
            output::note(&format!("  {} of {}\n", number(bar.position()), number(ids.len() as u64)));
            told = Instant::now();
        }
    }
    Ok(fates)
}
