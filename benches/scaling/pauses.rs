//! How long sagas wait while an instance leaves, joins, dies or freezes, under a steady load.

use crate::group::Owners;
use crate::rig::Rig;
use anyhow::Result;
use nix::sys::signal::{SIGCONT, SIGSTOP};
use sagastream_rig::{Load, Window};
use sagastream_stack::Hold;
use std::time::Duration;

/// The load runs for this long before each event, and after the tasks have come to rest.
const MARGIN: Duration = Duration::from_secs(2);

const END_TXN: i16 = 26;

/// The instance that the faults hit.
const VICTIM: &str = "fourth";

const CLEAN_GOAL: &str = "2 s; none for tasks that stay";
const RESTART_GOAL: &str = "3 s from the restart";
const FAULT_GOAL: &str = "10 s; none cancelled";

/// Takes three running instances, and leaves three.
pub(crate) async fn measure(rig: &mut Rig, rate: u32) -> Result<()> {
    println!("\nLongest pause, with {} sagas stored and {rate} more a second", rig.ended());
    println!("A pause is the wait between a saga's input and the processor's next output for that saga.");
    println!("A task is affected if another process runs it afterwards.");
    print_row(["Event", "Tasks", "Affected", "Staying", "Cancelled", "Goal"]);

    let trial = Trial::begin(rig, rate).await?;
    tokio::time::sleep(MARGIN).await;
    trial.end(rig, "Nothing happens", "").await?;

    let trial = Trial::begin(rig, rate).await?;
    rig.take_newest()?.stop().await?;
    trial.end(rig, "One of three leaves by SIGTERM", CLEAN_GOAL).await?;

    let trial = Trial::begin(rig, rate).await?;
    rig.add(VICTIM)?;
    trial.end(rig, "A third joins, with an empty folder", CLEAN_GOAL).await?;

    let trial = Trial::begin(rig, rate).await?;
    rig.take_newest()?.process.kill();
    count_from_now(rig);
    rig.add(VICTIM)?;
    trial.end(rig, "kill -9, restarted on its folder", RESTART_GOAL).await?;

    rig.take_newest()?.stop().await?;
    inside_transactions(rig, rate).await
}

/// Takes two running instances, and leaves three.
async fn inside_transactions(rig: &mut Rig, rate: u32) -> Result<()> {
    rig.add_proxied(VICTIM)?;
    let trial = Trial::begin(rig, rate).await?;
    let commit = hold_commit(rig).await?;
    rig.take_newest()?.process.kill();
    trial.end(rig, "kill -9 inside a transaction", FAULT_GOAL).await?;
    drop(commit);

    rig.add_proxied(VICTIM)?;
    let trial = Trial::begin(rig, rate).await?;
    let commit = hold_commit(rig).await?;
    let mut frozen = rig.take_newest()?;
    frozen.process.signal(SIGSTOP);
    trial.end(rig, "SIGSTOP inside a transaction", FAULT_GOAL).await?;

    // The new owners have done that transaction's work again, so if its commit took effect now, the driver
    // would see each of its outputs twice.
    let trial = Trial::begin(rig, rate).await?;
    commit.release();
    frozen.process.signal(SIGCONT);
    rig.instances.push(frozen);
    trial.end(rig, "SIGCONT, and its commit arrives", "").await
}

/// Returns once the proxied instance has a transaction that the broker has all of, except the commit.
async fn hold_commit(rig: &Rig) -> Result<Hold> {
    let mut commit = rig.proxy.hold_request(END_TXN, "");
    commit.caught().await?;
    Ok(commit)
}

fn count_from_now(rig: &Rig) {
    rig.driver.play().ledger.window = Window::open();
}

/// One event's measurement.
struct Trial {
    before: Owners,
}

impl Trial {
    async fn begin(rig: &mut Rig, rate: u32) -> Result<Self> {
        let before = rig.settle().await?.owners;
        rig.driver.play().load = Load::steady(rate);
        tokio::time::sleep(MARGIN).await;
        count_from_now(rig);
        Ok(Self { before })
    }

    /// Waits until every saga has ended, so that no pause is cut short or passed on to the next trial.
    async fn end(self, rig: &mut Rig, event: &str, goal: &str) -> Result<()> {
        let after = rig.settle().await?.owners;
        tokio::time::sleep(MARGIN).await;
        rig.drain().await?;

        let Window { pauses, cancelled, .. } = rig.driver.play().ledger.window;
        let (affected, staying): (Vec<_>, Vec<_>) =
            (0..pauses.len()).partition(|&task| self.before[task] != after[task]);
        let longest = |tasks: &[usize]| {
            let pause = tasks.iter().map(|&task| pauses[task]).max();
            pause.map_or("-".into(), |pause| format!("{:.2} s", pause.as_secs_f64()))
        };
        let (tasks, cancelled) = (affected.len().to_string(), cancelled.to_string());
        print_row([event, &tasks, &longest(&affected), &longest(&staying), &cancelled, goal]);
        Ok(())
    }
}

fn print_row([event, tasks, affected, staying, cancelled, goal]: [&str; 6]) {
    let row = format!("{event:<37}{tasks:>5}{affected:>10}{staying:>9}{cancelled:>11}  {goal}");
    println!("{}", row.trim_end());
}
