//! CPU time and memory of processes, from Linux's procfs.

use anyhow::{Context, Result};
use sagastream_stack::{Process, cpu_time, family, own_cpu_time};
use std::collections::BTreeMap;
use std::fs;

/// The unit of procfs's times, whatever the kernel's own tick.
const TICKS_A_SECOND: f64 = 100.0;

/// Accounts for named processes, each with its children.
#[derive(Default)]
pub struct Meter(Vec<(String, u32)>);

impl Meter {
    /// The account of this process, and of the children that it has waited for.
    pub const LOAD: &str = "load";
    /// The account of the rest of the machine: other programs, steal and kernel threads.
    pub const OTHER: &str = "other";

    /// Processes with one name share an account.
    pub fn watch(&mut self, name: &str, process: &Process) -> Result<()> {
        self.0.push((name.into(), process.id().with_context(|| format!("{name} is not running"))?));
        Ok(())
    }

    /// Runs `work`, and also gives the seconds of user and system time that each account used meanwhile.
    pub async fn during<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(T, BTreeMap<String, f64>)> {
        let before = self.cpu_seconds()?;
        let outcome = work.await?;
        let mut used = self.cpu_seconds()?;
        // The machine's total is sampled, so on a quiet machine the rest can dip below zero.
        used.iter_mut().for_each(|(name, seconds)| *seconds = (*seconds - before[name]).max(0.0));
        Ok((outcome, used))
    }

    /// Peak resident memory so far. A process with children, such as Postgres, shares its buffers with
    /// them, so theirs is the sum of their present proportional shares.
    pub fn megabytes(&self) -> Result<BTreeMap<String, f64>> {
        let mut accounts = BTreeMap::new();
        for (name, pid) in &self.0 {
            let family = family(*pid)?;
            let kilobytes = match family[..] {
                [] | [_] => {
                    kilobytes(*pid, "status", "VmHWM:").with_context(|| format!("{name} has ended"))?
                }
                _ => family.iter().filter_map(|&pid| kilobytes(pid, "smaps_rollup", "Pss:")).sum(),
            };
            *accounts.entry(name.clone()).or_default() += kilobytes / 1024.0;
        }
        Ok(accounts)
    }

    /// A process's resident memory at this moment.
    pub fn resident_megabytes(process: &Process) -> Result<f64> {
        let resident = process.id().and_then(|pid| kilobytes(pid, "status", "VmRSS:"));
        Ok(resident.context("the process has ended")? / 1024.0)
    }

    fn cpu_seconds(&self) -> Result<BTreeMap<String, f64>> {
        let mut seconds = BTreeMap::from([(Self::LOAD.to_owned(), own_cpu_time()?.as_secs_f64())]);
        for (name, pid) in &self.0 {
            *seconds.entry(name.clone()).or_default() += cpu_time(*pid)?.as_secs_f64();
        }
        seconds.insert(Self::OTHER.into(), machine_ticks()? / TICKS_A_SECOND - seconds.values().sum::<f64>());
        Ok(seconds)
    }
}

/// The time that the machine has spent neither idle nor waiting for a disk.
fn machine_ticks() -> Result<f64> {
    let stat = fs::read_to_string("/proc/stat")?;
    let times: Vec<f64> = stat.split_whitespace().skip(1).map_while(|it| it.parse().ok()).collect();
    let &[user, nice, system, _idle, _disk, irq, soft_irq, steal] =
        times.first_chunk().context("/proc/stat has too few times")?;
    Ok(user + nice + system + irq + soft_irq + steal)
}

fn kilobytes(pid: u32, file: &str, key: &str) -> Option<f64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}
