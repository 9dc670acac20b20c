//! What must hold once everything has healed. Each check gives a finding for each way in which it doesn't.

use crate::output;
use crate::system::{Processor, System, stop_cleanly};
use anyhow::Result;
use futures_util::future::join_all;
use sagastream_auditor::{Accepted, Books, Workload, audit};
use sagastream_proto::partition_for;
use sagastream_stack::{DataFolder, PATIENCE, Process};
use sagastream_transport::DEFAULT_PARTITIONS;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::process::Command;
use std::time::{Duration, Instant};

const MIN_CONFIRMED_PERCENT: usize = 90;

/// Every order has ended and every process is ready, so books that stand still for this long are final.
const STALL: Duration = Duration::from_secs(30);

pub(crate) async fn run(folder: &DataFolder, system: &System, accepted: &[Accepted]) -> Result<Vec<String>> {
    let mut findings = Vec::from_iter(sagas(system, accepted).await);
    findings.extend(books(system, accepted).await?);
    for processor in &system.processors {
        stop_cleanly(&mut *processor.program.process.lock().await).await?;
    }
    findings.extend(output::check(&system.cluster, &system.shop.plan().app(), accepted)?);
    let verified =
        join_all(system.processors.iter().map(|processor| verify(folder, system, processor))).await;
    let differing: Vec<_> = verified.into_iter().filter_map(Result::err).collect();
    println!("{} of 3 stores agree with the changelog.", system.processors.len() - differing.len());
    findings.extend(differing.iter().map(|error| format!("{error:#}")));
    Ok(findings)
}

/// A finding that counts its `cases` and shows the first, unless there are none.
pub(crate) fn finding(what: &str, cases: &[String]) -> Option<String> {
    cases.first().map(|first| format!("{} {what}, such as {first}", cases.len()))
}

async fn books(system: &System, accepted: &[Accepted]) -> Result<Vec<String>> {
    let books = Books::read_settled_or_stalled(&system.access, STALL).await?;
    let audit = audit(&Workload::catalogue(), accepted, &books);
    let (confirmed, confirmable) = (audit.confirmable_confirmed, audit.confirmable);
    let share = format!(
        "{confirmed} of the {confirmable} orders that could be confirmed were ({:.1}%)",
        100.0 * confirmed as f64 / confirmable as f64
    );
    println!("{share}.");
    let mut findings = Vec::new();
    if confirmed * 100 < confirmable * MIN_CONFIRMED_PERCENT {
        findings.push(format!("only {share}, and {MIN_CONFIRMED_PERCENT}% must be"));
    }
    if audit.is_clean() {
        println!("{audit}");
    } else {
        findings.push(audit.to_string());
    }
    Ok(findings)
}

/// Asks for every order's saga, with one series of questions for each task.
async fn sagas(system: &System, accepted: &[Accepted]) -> Option<String> {
    let patience_ends = Instant::now() + PATIENCE + Duration::from_millis(accepted.len() as u64);
    let unended_of = async |task| {
        let (mut asked, mut unended) = (0, Vec::new());
        let ids = accepted.iter().map(|order| &order.saga_id);
        for id in ids.filter(|id| partition_for(id.as_bytes(), DEFAULT_PARTITIONS) == task) {
            loop {
                let status = match describe(system, asked, id).await {
                    Ok(saga) if saga.has_ended() => break,
                    Ok(saga) => saga.status,
                    Err(error) => format!("unknown: {error}"),
                };
                if status == "parked" || Instant::now() > patience_ends {
                    unended.push(format!("{id}, which is {status}"));
                    break;
                }
                asked += 1;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
        unended
    };
    let unended = join_all((0..DEFAULT_PARTITIONS).map(unended_of)).await.concat();
    println!("{} of {} sagas have ended.", accepted.len() - unended.len(), accepted.len());
    finding("sagas have not ended", &unended)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saga {
    status: String,
    waiting_for: Vec<IgnoredAny>,
}

impl Saga {
    fn has_ended(&self) -> bool {
        matches!(self.status.as_str(), "completed" | "compensated") && self.waiting_for.is_empty()
    }
}

async fn describe(system: &System, processor: usize, id: &str) -> reqwest::Result<Saga> {
    let url = &system.processors[processor % system.processors.len()].program.url;
    system.http.get(format!("{url}/api/v1/sagas/{id}")).send().await?.error_for_status()?.json().await
}

/// Compares a stopped processor's store with one rebuilt from the changelog.
async fn verify(folder: &DataFolder, system: &System, processor: &Processor) -> Result<()> {
    let plan = system.shop.plan();
    let mut command = Command::new(&plan.sagastream);
    command.args(["verify", "--app", &plan.app(), "--brokers", &system.cluster.brokers()]);
    command.arg("--state-dir").arg(&processor.state_dir);
    Process::spawn(folder, &format!("verify-{}", processor.program.name), command)?.succeed(PATIENCE).await
}
