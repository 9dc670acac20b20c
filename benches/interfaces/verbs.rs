//! Each verb as a process, from its start to its exit. Those that serve until stopped are left out, and so is
//! `conform`, whose time is its participant's.

use crate::site::{Broker, PROGRAM, Site};
use crate::tools::{ROUNDS, Times, dead_letters, open_saga};
use anyhow::{Context, Result, ensure};
use sagastream_auditor::Latencies;
use std::process::Command;
use std::time::{Duration, Instant};

const SAGAS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/topology/sagas");

/// Each with something that its output must hold. A word in braces stands for a new one of its kind.
const ON_FILES: [(&str, &str); 6] = [
    ("init {name}", "Wrote"),
    ("check {file}", "is safe"),
    ("graph {file}", "ReserveStock"),
    ("graph {file} --format svg", "</svg>"),
    ("schema", "on_timeout"),
    ("completions bash", "dead-letters"),
];

const ON_INSTANCE: [(&str, &str); 22] = [
    ("status", "compensated"),
    ("doctor", "payment has"),
    ("describe {order}", "reserve"),
    ("describe {order} --payloads", "orderId"),
    ("history {order}", "ReserveStock"),
    ("list", "CONFIRMED"),
    ("list --state REJECTED --limit 1000", "REJECTED"),
    ("count", "CONFIRMED"),
    ("count --newer-than 1h", "CONFIRMED"),
    ("definitions", "approval"),
    ("tasks", "running"),
    ("start order {start}", "is accepted"),
    ("start order {start} --wait --json", "ReserveStock"),
    ("event {approval} Approved", "APPROVED"),
    ("cancel {approval}", "DECLINED"),
    ("retry {unanswered} {signature}", "SHIPPING"),
    ("resolve {unanswered} --step ship --applied {signature}", "SHIPPED"),
    ("abandon {unanswered} {signature}", "ABANDONED"),
    ("dead-letters list", "undefined"),
    ("dead-letters show {letter}", "StartSaga"),
    ("dead-letters replay {letter} {signature}", "replayed"),
    ("dead-letters discard {letter} {signature}", "discarded"),
];

/// Besides 0: a tenth of the orders are undone, and `doctor` misses the participants, which join no group.
const EXIT_CODES: [(&str, i32); 2] = [("start", 7), ("doctor", 10)];

/// On the order saga, and on the longest example.
pub(crate) fn on_files(broker: &Broker) -> Result<[Times; 2]> {
    let time = |file: &str| -> Result<Times> {
        let fill = |word: &str| match word {
            "{file}" => format!("{SAGAS}/{file}"),
            "{name}" => broker.folder.path().join(fastrand::u64(..).to_string()).display().to_string(),
            word => word.into(),
        };
        let rounds = |&(line, sign): &(&'static str, &str)| {
            let samples = (0..ROUNDS).map(|_| run(&Vec::from_iter(line.split(' ').map(fill)), sign));
            Ok((line, Latencies::new(samples.collect::<Result<_>>()?)))
        };
        ON_FILES.iter().map(rounds).collect()
    };
    Ok([time("order.toml")?, time("five-steps.toml")?])
}

/// It ends with `verify`, for which the instance is stopped.
pub(crate) async fn on_instance(broker: &Broker, mut site: Site) -> Result<Times> {
    let (mut letters, mut times) = (dead_letters(&mut site, 3 * ROUNDS).await?, Times::new());
    for (line, sign) in ON_INSTANCE {
        let mut samples = Vec::new();
        for _ in 0..ROUNDS {
            let mut words = Vec::new();
            for word in line.split(' ') {
                words.extend(fill(word, &mut site, &mut letters).await?);
            }
            words.extend(["--url".into(), site.instance.url()]);
            samples.push(run(&words, sign)?);
            site.drain().await?;
        }
        times.push((line, Latencies::new(samples)));
    }

    site.instance.stop().await?;
    let (brokers, folder) = (broker.kafka.brokers(), site.state_folder.display().to_string());
    let verify = ["verify", "--app", &site.app, "--brokers", &brokers, "--state-dir", &folder];
    times.push(("verify, once", Latencies::new(vec![run(&verify.map(String::from), "agrees")?])));
    Ok(times)
}

async fn fill(word: &str, site: &mut Site, letters: &mut Vec<String>) -> Result<Vec<String>> {
    Ok(match word {
        "{order}" => vec![site.any_order().0],
        "{approval}" | "{unanswered}" => vec![open_saga(site, word.trim_matches(['{', '}'])).await?],
        "{letter}" => vec![letters.pop().context("too few dead letters")?],
        "{signature}" => vec!["--author=bench".into(), "--reason=timing".into()],
        "{start}" => {
            let order = site.driver.play().ledger.admit();
            vec![format!("--id={}", order.saga_id()), format!("--payload={}", order.parts())]
        }
        word => vec![word.into()],
    })
}

fn run(words: &[String], sign: &str) -> Result<Duration> {
    let began = Instant::now();
    let output = Command::new(PROGRAM).args(words).output()?;
    let took = began.elapsed();
    let [printed, warned] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let is_fine = |code| code == 0 || EXIT_CODES.contains(&(&words[0], code));
    ensure!(
        output.status.code().is_some_and(is_fine) && printed.contains(sign),
        "`sagastream {}` ({}) was to print {sign:?}:\n{printed}{warned}",
        words.join(" "),
        output.status
    );
    Ok(took)
}
