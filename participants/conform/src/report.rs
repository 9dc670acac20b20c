//! What a run found, and how it is told.

use crate::case::Case;
use crate::command::Command;
use crate::fault::Fault;
use sagastream_topology::Contract;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    SettingUp,
    Testing,
    Tidying,
}

#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    Passed,
    /// `cell` is that of the command which went wrong.
    Failed {
        fault: Fault,
        stage: Stage,
        cell: String,
    },
    NotTried(String),
    /// Not tried, because Kafka did not take a command.
    Unsent(String),
}

pub(crate) struct Finding {
    pub(crate) name: String,
    pub(crate) verdict: Verdict,
    /// What it left standing.
    pub(crate) remnant: Option<&'static str>,
    pub(crate) saga_id: String,
    pub(crate) payload: String,
    pub(crate) transcript: Vec<String>,
}

impl Finding {
    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.verdict, Verdict::Failed { .. })
    }

    pub(crate) fn without_sample(case: &Case) -> Self {
        Self {
            name: case.name.clone(),
            verdict: Verdict::NotTried("no --refused was given".into()),
            remnant: None,
            saga_id: String::new(),
            payload: String::new(),
            transcript: Vec::new(),
        }
    }
}

/// The outcome of every case. It prints as the whole report.
pub struct Report {
    findings: Vec<Finding>,
    /// The table's columns that no saga sends to this step.
    unreachable: Vec<String>,
    readers: usize,
}

impl Report {
    pub(crate) fn new(contract: Contract<'_>, mut findings: Vec<Finding>, readers: usize) -> Self {
        // One fault is told once, in its own cell, and not again by each case that passes through that cell.
        let at_fault = |it: &&Finding| matches!(it.verdict, Verdict::Failed { stage: Stage::Testing, .. });
        let failed: Vec<_> = findings.iter().filter(at_fault).map(|it| it.name.clone()).collect();
        for finding in &mut findings {
            match &finding.verdict {
                Verdict::Failed { stage: Stage::SettingUp, cell, .. } if failed.contains(cell) => {
                    finding.verdict = Verdict::NotTried(format!("its row needs `{cell}`, which failed"));
                }
                Verdict::Failed { stage: Stage::Tidying, cell, .. } if failed.contains(cell) => {
                    finding.verdict = Verdict::Passed;
                }
                _ => {}
            }
        }
        let unreachable = Command::ALL.into_iter().filter(|command| !contract.takes(command.intent));
        Self { findings, unreachable: unreachable.map(Command::column).collect(), readers }
    }

    pub fn failures(&self) -> usize {
        self.findings.iter().filter(|finding| finding.has_failed()).count()
    }

    /// How many cases were cut short because Kafka did not take a command.
    pub fn unsent(&self) -> usize {
        self.count(|verdict| matches!(verdict, Verdict::Unsent(_)))
    }

    fn count(&self, counts: impl Fn(&Verdict) -> bool) -> usize {
        self.findings.iter().filter(|finding| counts(&finding.verdict)).count()
    }

    fn cells(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "           row: command")?;
        for Finding { name, verdict, .. } in &self.findings {
            match verdict {
                Verdict::Passed => writeln!(out, "passed     {name}")?,
                Verdict::Failed { .. } => writeln!(out, "FAILED     {name}")?,
                Verdict::NotTried(why) | Verdict::Unsent(why) => writeln!(out, "not tried  {name} ({why})")?,
            }
        }
        if self.unreachable.is_empty() {
            return Ok(());
        }
        writeln!(out, "not tried  any: {} (no saga sends that to this step)", self.unreachable.join(", "))
    }

    fn faults(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { name, verdict, saga_id, payload, transcript, .. } in &self.findings {
            let Verdict::Failed { fault: Fault { problem, fix }, .. } = verdict else { continue };
            writeln!(out, "\nFailure in `{name}`: {problem}\n  saga {saga_id}, payload {payload}")?;
            for repeats in transcript.chunk_by(PartialEq::eq) {
                match repeats.len() {
                    1 => writeln!(out, "  {}", repeats[0])?,
                    times => writeln!(out, "  {} ({times} times)", repeats[0])?,
                }
            }
            writeln!(out, "  Fix: {fix}")?;
        }
        Ok(())
    }

    fn remnants(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.findings.iter().all(|finding| finding.remnant.is_none()) {
            writeln!(out, "\nLeft standing, going by the answers: nothing.")?;
        } else {
            writeln!(out, "\nLeft standing, going by the answers:")?;
        }
        for Finding { remnant, saga_id, payload, .. } in &self.findings {
            remnant.iter().try_for_each(|remnant| writeln!(out, "  {saga_id}  {remnant}  {payload}"))?;
        }
        if self.failures() > 0 {
            writeln!(
                out,
                "A participant that fails may have left more. Each failure above has its payload."
            )?;
        }
        Ok(())
    }

    fn limits(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "\nNot seen from here:")?;
        writeln!(
            out,
            "  Your books. An effect made twice, or not reversed, passes if its answers are right."
        )?;
        writeln!(out, "  Crashes, outages, purging, and the rows `calling` and `reversing`.")?;
        match self.readers {
            0 => {
                writeln!(out, "  Whether two instances raced: Kafka showed no group that reads the commands.")
            }
            1 => writeln!(out, "  A race between instances: only one reads the commands. Run two."),
            many => writeln!(
                out,
                "  Every race: {many} consumers got copies at once, but may have missed each other."
            ),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cells(out)?;
        self.faults(out)?;
        self.remnants(out)?;
        self.limits(out)?;
        let (passed, failed) = (self.count(|verdict| matches!(verdict, Verdict::Passed)), self.failures());
        writeln!(
            out,
            "\n{passed} passed, {failed} failed, {} not tried",
            self.findings.len() - passed - failed
        )
    }
}
