//! One child process, which can be killed and started again.

use crate::tether::Tether;
use crate::wait::wait_at_most;
use crate::{DataFolder, PATIENCE, wait_for};
use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{self, Signal};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

const TAIL_LINES: usize = 25;

/// The signals that end a program.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signals {
    pub(crate) stop: Signal,
    pub(crate) kill: Signal,
}

/// A program whose output goes to `logs/NAME.log` in a data folder. It is killed when this value is
/// dropped or this process dies. A drop during a panic prints the end of the log.
#[derive(Debug)]
pub struct Process {
    name: String,
    command: Command,
    signals: Signals,
    log: PathBuf,
    running: Option<(Child, Tether)>,
    _folder: DataFolder,
}

impl Process {
    /// Starts `command`, and doesn't wait for it to be ready.
    pub fn spawn(folder: &DataFolder, name: &str, command: Command) -> Result<Self> {
        Self::spawn_with(folder, name, command, Signals { stop: Signal::SIGTERM, kill: Signal::SIGKILL })
    }

    pub(crate) fn spawn_with(
        folder: &DataFolder,
        name: &str,
        command: Command,
        signals: Signals,
    ) -> Result<Self> {
        let log = folder.logs()?.join(format!("{name}.log"));
        let mut process =
            Self { name: name.into(), command, signals, log, running: None, _folder: folder.clone() };
        process.respawn()?;
        Ok(process)
    }

    /// Runs the same command again, first killing the program if it still runs.
    pub fn respawn(&mut self) -> Result<()> {
        self.kill();
        let log = File::options().create(true).append(true).open(&self.log)?;
        // Signalling the tether's own group, not a process id, can never hit a stranger.
        let signal = self.signals.kill.as_str().trim_start_matches("SIG");
        let tether = Tether::new(r#"kill -s "$1" 0; kill -s CONT 0"#, signal)?;
        self.command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let child = self.command.process_group(tether.process_group()).spawn();
        let child = child.with_context(|| format!("cannot run {}", self.command.get_program().display()))?;
        self.running = Some((child, tether));
        Ok(())
    }

    /// Ends the program with no chance to tidy up, as `kill -9` does, and returns once it is gone.
    pub fn kill(&mut self) {
        self.signal(self.signals.kill);
        self.signal(Signal::SIGCONT);
        if let Some((mut child, _tether)) = self.running.take() {
            let _ = child.wait();
        }
    }

    /// Asks the program to shut down, and waits until it has.
    pub async fn stop(&mut self) -> Result<ExitStatus> {
        self.signal(self.signals.stop);
        self.wait(PATIENCE).await
    }

    /// Sends a signal, such as SIGSTOP, if the program runs.
    pub fn signal(&mut self, signal: Signal) {
        if let (Ok(None), Some(id)) = (self.exit_status(), self.id()) {
            let _ = signal::kill(Pid::from_raw(id.cast_signed()), signal);
        }
    }

    /// Waits for the program to end by itself.
    pub async fn wait(&mut self, patience: Duration) -> Result<ExitStatus> {
        let ended =
            wait_at_most(patience, &format!("{} to end", self.name), async || self.exit_status()).await;
        let status = ended.map_err(|error| self.with_log(error))?;
        self.running = None;
        Ok(status)
    }

    /// Waits for the program to end, and fails with the end of its log unless it succeeded.
    pub async fn succeed(mut self, patience: Duration) -> Result<()> {
        let status = self.wait(patience).await?;
        if status.success() { Ok(()) } else { Err(self.with_log(anyhow!("{} failed ({status})", self.name))) }
    }

    /// Waits until `ready` says yes. Fails, with the end of the log, as soon as the program ends.
    pub async fn wait_until_ready(&mut self, ready: impl AsyncFn() -> bool) -> Result<()> {
        let what = format!("{} to be ready", self.name);
        let probe = async || {
            self.ensure_no_exit()?;
            Ok(ready().await.then_some(()))
        };
        wait_for(&what, probe).await.map_err(|error| self.with_log(error))
    }

    /// Fails, with the end of the log, if the program has ended without being told to.
    pub fn check(&mut self) -> Result<()> {
        if self.running.is_none() {
            return Ok(());
        }
        self.ensure_no_exit().map_err(|error| self.with_log(error))
    }

    /// The process id, unless the program was killed or stopped.
    pub fn id(&self) -> Option<u32> {
        self.running.as_ref().map(|(child, _)| child.id())
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// The last lines of the log, under a heading.
    pub fn log_tail(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n");
        format!("--- the end of the log of {} ---\n{tail}", self.name)
    }

    fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let (child, _) = self.running.as_mut().with_context(|| format!("{} is not running", self.name))?;
        Ok(child.try_wait()?)
    }

    fn ensure_no_exit(&mut self) -> Result<()> {
        let status = self.exit_status()?;
        ensure!(status.is_none(), "{} ended unexpectedly ({})", self.name, status.unwrap_or_default());
        Ok(())
    }

    fn with_log(&self, error: anyhow::Error) -> anyhow::Error {
        anyhow!("{error:#}\n{}", self.log_tail())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{}", self.log_tail());
        }
    }
}
