//! The runs of one sitting, kept as lines of JSON, and their medians.

use crate::phases::{Figures, Lengths, Load, ORCHESTRATOR};
use crate::subjects::Subject;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

/// One subject's phases, in which nothing went wrong.
#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub subject: Subject,
    pub cores: usize,
    #[serde(flatten)]
    pub lengths: Lengths,
    pub phases: Vec<Figures>,
}

pub(crate) struct Results {
    path: PathBuf,
    pub runs: Vec<Run>,
}

impl Results {
    /// A file that doesn't exist has no runs.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        let runs = lines.filter(|(_, line)| !line.trim().is_empty()).map(|(number, line)| {
            serde_json::from_str(line)
                .with_context(|| format!("line {number} of {} is not a run", path.display()))
        });
        Ok(Self { path: path.into(), runs: runs.collect::<Result<_>>()? })
    }

    /// Fails unless such runs can be written, and compared with those that are there.
    pub(crate) fn prepare(&self, lengths: Lengths, cores: usize) -> Result<()> {
        for run in &self.runs {
            ensure!(
                (run.lengths, run.cores) == (lengths, cores),
                "{} has runs with --warm-up {} --seconds {} on {} cores: do the same, or name another file",
                self.path.display(),
                run.lengths.warm_up,
                run.lengths.seconds,
                run.cores,
            );
        }
        self.open()?;
        println!("Each run is added to {}, which --results can name again.", self.path.display());
        Ok(())
    }

    pub(crate) fn add(&mut self, run: Run) -> Result<()> {
        self.open()?.write_all((serde_json::to_string(&run)? + "\n").as_bytes())?;
        self.runs.push(run);
        Ok(())
    }

    fn open(&self) -> Result<File> {
        let file = File::options().create(true).append(true).open(&self.path);
        file.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// One for each run.
    pub(crate) fn figures(&self, subject: Subject, load: Load) -> impl Iterator<Item = &Figures> {
        let runs = self.runs.iter().filter(move |run| run.subject == subject);
        runs.flat_map(|run| &run.phases).filter(move |figures| figures.load == load)
    }

    /// `None` if the subject hasn't run under that load.
    pub(crate) fn spread(&self, subject: Subject, load: Load, measure: Measure) -> Option<Spread> {
        let mut all: Vec<f64> = self.figures(subject, load).filter_map(|it| measure.of(it)).collect();
        all.sort_by(f64::total_cmp);
        let (&least, &most) = all.first().zip(all.last())?;
        Some(Spread { least, median: (all[(all.len() - 1) / 2] + all[all.len() / 2]) / 2.0, most })
    }

    /// How the figures were taken, in a sentence.
    pub(crate) fn conditions(&self) -> String {
        let Some(Run { cores, lengths, .. }) = self.runs.first() else { return String::new() };
        let seconds = lengths.seconds;
        format!("Medians and ranges of phases of {seconds} s. The servers and the load share {cores} cores.")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Measure {
    Rate,
    /// The orchestrator's.
    Cpu,
    WholeCpu,
    /// The orchestrator's.
    Memory,
    P50,
    P99,
}

impl Measure {
    /// The latency at a rate that wasn't held is infinite.
    fn of(self, figures: &Figures) -> Option<f64> {
        match self {
            Self::Rate => Some(figures.rate()),
            Self::Cpu => figures.cpu_us.get(ORCHESTRATOR).copied(),
            Self::WholeCpu => Some(figures.whole_cpu_us()),
            Self::Memory => figures.megabytes.get(ORCHESTRATOR).copied(),
            Self::P50 | Self::P99 if !figures.is_held() => Some(f64::INFINITY),
            Self::P50 => Some(figures.outcome.p50_ms),
            Self::P99 => Some(figures.outcome.p99_ms),
        }
    }

    /// With its unit.
    pub(crate) fn show(self, figure: f64) -> String {
        let unit = match self {
            _ if figure.is_infinite() => "",
            Self::Rate => "/s",
            Self::Cpu | Self::WholeCpu => " µs",
            Self::Memory => " MB",
            Self::P50 | Self::P99 => " ms",
        };
        rounded(figure) + unit
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

pub(crate) fn rounded(figure: f64) -> String {
    match figure {
        f64::INFINITY => "not held".into(),
        ..100.0 => format!("{figure:.1}"),
        ..1_000.0 => format!("{figure:.0}"),
        _ => format!("{},{:03}", figure.round() as u64 / 1_000, figure.round() as u64 % 1_000),
    }
}
