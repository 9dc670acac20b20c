//! One run of the command, and what it printed.

use anyhow::Result;
use std::path::Path;
use std::process::Stdio;
use tokio::process::Command;

pub(crate) const SAGASTREAM: &str = env!("CARGO_BIN_EXE_sagastream");

pub(crate) struct Run {
    pub(crate) succeeded: bool,
    pub(crate) report: String,
    pub(crate) errors: String,
}

impl Run {
    /// With `--yes`, and with patience enough for a busy machine unless `arguments` has its own.
    pub(crate) async fn agreed(saga: &Path, brokers: &str, arguments: &[&str]) -> Result<Self> {
        let mut command = Command::new(SAGASTREAM);
        command.arg("conform").arg(saga).args(["--yes", "--brokers", brokers]).args(arguments);
        if !arguments.contains(&"--timeout") {
            command.args(["--timeout", "120"]);
        }
        Self::of(command.stdin(Stdio::null())).await
    }

    pub(crate) async fn of(command: &mut Command) -> Result<Self> {
        let output = command.kill_on_drop(true).output().await?;
        let (report, errors) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        // The test harness shows this if the test fails.
        println!("{errors}{report}");
        Ok(Self { succeeded: output.status.success(), report, errors })
    }

    /// The cells with this verdict.
    pub(crate) fn cells(&self, verdict: &str) -> Vec<&str> {
        self.report.lines().filter_map(|line| Some(line.strip_prefix(verdict)?.trim())).collect()
    }

    /// What the report says of a cell's failure.
    #[track_caller]
    pub(crate) fn failure(&self, cell: &str) -> &str {
        assert!(!self.succeeded);
        let heading = format!("Failure in `{cell}`");
        self.report.split("\n\n").find(|paragraph| paragraph.starts_with(&heading)).expect("that cell failed")
    }

    /// The lines that list what was left standing.
    pub(crate) fn remnants(&self) -> Vec<&str> {
        self.report.lines().filter(|line| line.starts_with("  conform-")).collect()
    }

    /// Every cell that a saga can reach was tried, and passed.
    #[track_caller]
    pub(crate) fn assert_passed(&self) {
        assert!(self.succeeded, "{}", self.errors);
        assert!(self.report.ends_with(" passed, 0 failed, 0 not tried\n"));
        assert!(self.cells("passed").contains(&"none: do in an aborted transaction"));
    }

    #[track_caller]
    pub(crate) fn assert_error(&self, cause: &str) {
        assert!(!self.succeeded);
        assert!(self.errors.contains(cause), "{}", self.errors);
        assert_eq!(self.report, "");
    }
}
