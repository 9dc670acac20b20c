//! The CPU time of processes, in user and kernel mode together, from Linux's `/proc`.

use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::time::Duration;

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

/// What a process has used so far, with its children, whether they still run or not.
pub fn cpu_time(process: u32) -> Result<Duration> {
    Ok(stats_of_family(process)?.iter().map(|stat| stat.own + stat.of_ended_children).sum())
}

/// The ids of a process and of its children, if they still run.
pub fn family(process: u32) -> Result<Vec<u32>> {
    Ok(stats_of_family(process)?.iter().map(|stat| stat.id).collect())
}

fn stats_of_family(process: u32) -> Result<Vec<Stat>> {
    let all = fs::read_dir("/proc").context("measuring CPU time needs Linux's /proc")?;
    // Not every entry is a process, and a process may have ended since it was listed.
    let all = all.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let all = all.filter_map(|entry| Stat::read(&entry.path()));
    Ok(all.filter(|stat| stat.id == process || stat.parent == process).collect())
}

/// What this process has used so far, with only those children that it has waited for.
pub fn own_cpu_time() -> Result<Duration> {
    let stat = Stat::read(Path::new("/proc/self")).context("measuring CPU time needs Linux's /proc")?;
    Ok(stat.own + stat.of_ended_children)
}

struct Stat {
    id: u32,
    parent: u32,
    own: Duration,
    of_ended_children: Duration,
}

impl Stat {
    fn read(folder: &Path) -> Option<Self> {
        let text = fs::read_to_string(folder.join("stat")).ok()?;
        // The second field is a name in brackets, which may hold anything.
        let (id, rest) = (text.split_once(' ')?.0, text.rsplit_once(") ")?.1);
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| rest.split(' ').nth(number - 3)?.parse::<u32>().ok();
        Some(Self {
            id: id.parse().ok()?,
            parent: field(4)?,
            own: TICK * (field(14)? + field(15)?),
            of_ended_children: TICK * (field(16)? + field(17)?),
        })
    }
}
