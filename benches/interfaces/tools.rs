//! The command line and the console, on a small store and on a large one.

use crate::site::{APPROVAL, Broker, Plan, Site, UNANSWERED};
use crate::{pages, verbs};
use anyhow::{Context, Result};
use sagastream_auditor::Latencies;
use sagastream_rig::Order;
use std::time::Duration;

pub(crate) const ROUNDS: usize = 7;
const SMALL_STORE: u64 = 100;

/// What is timed, and how long it took in each round.
pub(crate) type Times = Vec<(&'static str, Latencies)>;

pub(crate) async fn measure(broker: &Broker, stored: u64, in_flight: u64) -> Result<()> {
    let [small, large] = verbs::on_files(broker)?;
    print("Verbs that read a saga file", [("2 steps".into(), small), ("7 steps".into(), large)]);

    let (mut verb_times, mut page_times) = (Vec::new(), Vec::new());
    for (sagas, in_flight) in [(SMALL_STORE, 20), (stored, in_flight)] {
        let plan = Plan { more_sagas: &[APPROVAL, UNANSWERED], is_prompt: true, ..Plan::default() };
        let mut site = broker.site(plan).await?;
        site.fill(sagas, in_flight).await?;
        site.until_total("counts", site.ended()).await?;
        let size = format!("{} sagas", site.ended());
        page_times.push((size.clone(), pages::time(&mut site).await?));
        verb_times.push((size, verbs::on_instance(broker, site).await?));
    }
    print("Verbs that ask an instance", verb_times);
    print("Pages, with their files and API calls", page_times);
    Ok(())
}

fn print(heading: &str, columns: impl IntoIterator<Item = (String, Times)>) {
    let (sizes, columns): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let line = |name: &str, cells: Vec<String>| {
        println!("{name:<64}{}", cells.iter().map(|cell| format!("{cell:>20}")).collect::<String>());
    };
    let millis = |time: Duration| time.as_secs_f64() * 1e3;
    let cell = |times: &Latencies| {
        format!("{:.1} ({:.1})", millis(times.percentile(50)), millis(times.percentile(100)))
    };
    println!();
    line(&format!("{heading}: median (slowest) ms"), sizes);
    for (row, (name, _)) in columns[0].iter().enumerate() {
        line(name, columns.iter().map(|times| cell(&times[row].1)).collect());
    }
}

/// Starts a saga that stays open, and gives its id once it can be read.
pub(crate) async fn open_saga(site: &mut Site, saga: &str) -> Result<String> {
    let id = site.start_other(saga, Order(fastrand::u32(..).into()))?;
    let path = format!("sagas/{id}");
    site.until("a saga to start", async |site| Ok(site.instance.api(&path).await.ok())).await?;
    Ok(id)
}

/// Causes dead letters by starting a saga that has no definition, and gives their ids.
pub(crate) async fn dead_letters(site: &mut Site, count: usize) -> Result<Vec<String>> {
    let (order, mut id) = (Order(fastrand::u32(..).into()), String::new());
    for _ in 0..count {
        id = site.start_other("undefined", order)?;
    }
    let path = format!("dead-letters?sagaId={id}");
    site.until_total(&path, count as u64).await?;
    let page = site.instance.api(&path).await?;
    let id = |letter: &serde_json::Value| Some(letter["id"].as_str()?.to_owned());
    let ids = page["deadLetters"].as_array().and_then(|letters| letters.iter().map(id).collect());
    ids.with_context(|| format!("the dead letters are {page}"))
}
