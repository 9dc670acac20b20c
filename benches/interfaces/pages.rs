//! The requests that a browser with an empty cache makes for each page of the console. Nothing is drawn.

use crate::site::Site;
use crate::tools::{ROUNDS, Times, dead_letters};
use anyhow::{Context, Result, ensure};
use axum::http::Request;
use futures_util::future::try_join_all;
use reqwest::Url;
use sagastream_auditor::Latencies;
use sagastream_console::Courier;
use std::collections::BTreeSet;
use std::time::Instant;

/// A browser opens this many connections to a host.
const CONNECTIONS: usize = 6;

/// Calls that a page makes side by side, each with something that its answer must hold.
type Wave = &'static [(&'static str, &'static str)];

const DIAGRAM: (&str, &str) = ("definitions/{version}/diagram.svg", "ReserveStock");

/// With the API calls of each, as its script in `console/web/pages` makes them.
const PAGES: [(&str, &[Wave]); 8] = [
    ("/", &[&[("overview", "CONFIRMED")]]),
    ("/sagas", &[&[("sagas?limit=50", "CONFIRMED"), ("counts", "CONFIRMED")]]),
    (
        "/sagas?state=REJECTED&newerThan=1h",
        &[&[
            ("sagas?state=REJECTED&newerThan=1h&limit=50", "REJECTED"),
            ("counts?state=REJECTED&newerThan=1h", "REJECTED"),
            ("counts", "CONFIRMED"),
        ]],
    ),
    (
        "/sagas/{order}",
        &[
            &[("sagas/{order}", "ReserveStock")],
            &[
                DIAGRAM,
                ("sagas/{order}/payloads", "orderId"),
                ("dead-letters?sagaId={order}&status=open&limit=1", r#""total":0"#),
            ],
        ],
    ),
    ("/dead-letters", &[&[("dead-letters?status=open", "{letter}")]]),
    ("/dead-letters/{letter}", &[&[("dead-letters/{letter}", "StartSaga")]]),
    ("/definitions", &[&[("definitions", "{version}")], &[DIAGRAM]]),
    ("/tasks", &[&[("tasks", "running")]]),
];

pub(crate) async fn time(site: &mut Site) -> Result<Times> {
    let letter = dead_letters(site, 1).await?.remove(0);
    let saga = site.instance.api(&format!("sagas/{}", site.any_order().0)).await?;
    let version = saga["version"].as_str().context("a saga has no version")?;
    let (base, mut times) = (Url::parse(&site.instance.url())?, Times::new());
    for (page, waves) in PAGES {
        let mut samples = Vec::new();
        for _ in 0..ROUNDS {
            let (courier, order) = (Courier::http(), site.any_order().0);
            let fill = |text: &str| {
                text.replace("{order}", &order).replace("{letter}", &letter).replace("{version}", version)
            };
            let call = async |&(path, sign): &(&str, &str)| {
                let answer = get(&courier, &base.join(&format!("/api/v1/{}", fill(path)))?).await?;
                ensure!(answer.contains(&fill(sign)), "{path} was answered with {answer}");
                Ok(())
            };
            let began = Instant::now();
            load_files(&courier, base.join(&fill(page))?).await?;
            for wave in waves {
                try_join_all(wave.iter().map(call)).await?;
            }
            samples.push(began.elapsed());
        }
        times.push((page, Latencies::new(samples)));
    }
    Ok(times)
}

/// The page, then the files that it names, then those that they import.
async fn load_files(courier: &Courier, page: Url) -> Result<()> {
    let (mut seen, mut wanted) = (BTreeSet::new(), vec![page.clone()]);
    while !wanted.is_empty() {
        let wave: Vec<Url> = wanted.drain(..CONNECTIONS.min(wanted.len())).collect();
        let texts = try_join_all(wave.iter().map(|url| get(courier, url))).await?;
        for (url, text) in wave.iter().zip(&texts) {
            let quoted = text.split('"').filter(|it| it.starts_with("/assets/"));
            let imported = text.lines().filter_map(|it| it.split_once(" from \"")?.1.strip_suffix("\";"));
            for path in quoted.chain(imported) {
                let file = url.join(path)?;
                wanted.extend(seen.insert(file.clone()).then_some(file));
            }
        }
    }
    ensure!(seen.iter().any(|file| file.path() == "/assets/lib/api.js"), "{page} imports no script");
    Ok(())
}

async fn get(courier: &Courier, url: &Url) -> Result<String> {
    let response = courier.exchange(Request::get(url.as_str()).body(Vec::new())?).await?;
    ensure!(response.status().is_success(), "{url} was answered with {response:?}");
    Ok(String::from_utf8(response.into_body().into())?)
}
