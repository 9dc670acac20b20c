//! `sagastream demo`, as a newcomer runs it.

use crate::fixture::{Fixture, Servers};
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use sagastream_stack::{DataFolder, PATIENCE, Process, wait_for};
use serde_json::Value;
use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

const CLEAN: &str = "The audit is clean: 360 confirmed, 20 rejected, 20 cancelled.";

/// Runs it outside the checkout.
fn demo(args: &[&str]) -> Result<Process> {
    let folder = DataFolder::temporary()?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_sagastream"));
    command.arg("demo").args(args).current_dir(folder.path());
    Process::spawn(&folder, "demo", command)
}

#[tokio::test]
async fn the_kept_demo_takes_the_order_that_it_suggests_and_ctrl_c_stops_everything() -> Result<()> {
    let _turn = Servers::share().await?;
    let mut demo = demo(&["--keep"])?;
    let log = demo.log_path().to_owned();
    demo.wait_until_ready(async || fs::read_to_string(&log).is_ok_and(|it| it.contains("/api/v1/sagas/")))
        .await?;
    let shown = fs::read_to_string(&log)?;
    for expected in [CLEAN, "STOCK_RESERVED", "CONFIRMED", "REJECTED", "RELEASING_STOCK", "CANCELLED"] {
        assert!(shown.contains(expected), "{expected} is not in: {shown}");
    }

    let http = reqwest::Client::builder().no_proxy().build()?;
    let curls: Vec<&str> = shown.lines().filter_map(|line| line.trim().strip_prefix("curl ")).collect();
    let (url, body) = curls[0].split_once(" -d ").context("the first curl posts")?;
    let form = http.post(url).header("content-type", "application/x-www-form-urlencoded");
    assert_eq!(form.body(body.trim_matches('\'').to_owned()).send().await?.status(), 202);
    for (url, field) in [(curls[1], "status"), (curls[2], "state")] {
        let confirmed = async || {
            let answer: Value = http.get(url).send().await?.json().await?;
            Ok((answer[field] == "CONFIRMED").then_some(()))
        };
        wait_for(url, confirmed).await?;
    }

    let page =
        shown.lines().map(str::trim).find(|line| line.starts_with("http://")).context("the page is named")?;
    assert!(http.get(page).send().await?.text().await?.contains("Place order"));

    let addresses: Vec<&str> = shown.match_indices("127.0.0.1:").map(|(at, _)| &shown[at..at + 15]).collect();
    let logs =
        shown.lines().find_map(|line| line.trim().strip_prefix("logs ")).context("the logs are named")?;
    let listening = || addresses.iter().filter(|address| TcpStream::connect(address).is_ok()).count();
    assert_eq!((listening(), Path::new(logs.trim()).exists()), (11 + curls.len(), true));
    demo.signal(Signal::SIGINT);
    demo.succeed(PATIENCE).await?;
    assert!(!Path::new(logs.trim()).exists());
    // Another test may take a port once it is free, for a while.
    wait_for("the ports to close", async || Ok((listening() == 0).then_some(()))).await
}

#[tokio::test]
async fn the_demo_runs_twice_on_a_users_servers_and_leaves_the_users_own_shop_alone() -> Result<()> {
    // The user's shop has the plain names that a careless demo would take.
    let mut theirs = Fixture::start_with(|plan| plan.prefix.clear()).await?;
    theirs.run_workload(20).await?;
    let plan = theirs.shop.plan().clone();

    for _ in 0..2 {
        let mut demo = demo(&["--brokers", &plan.brokers, "--database", &plan.database.url_of("postgres")])?;
        let status = demo.wait(PATIENCE).await?;
        let shown = fs::read_to_string(demo.log_path())?;
        assert!(status.success() && shown.contains(CLEAN), "{shown}");
    }

    theirs.clean_audit().await?;
    assert_eq!(theirs.topics.kinds("payment.commands")?.len(), 19);
    Ok(())
}

#[tokio::test]
async fn a_database_url_that_cannot_be_used_is_explained_without_its_password() -> Result<()> {
    let nobody = sagastream_stack::Port::claim()?;
    for (scheme, explanation) in
        [("mysql", "expected a URL such as"), ("postgres", "cannot connect to Postgres at")]
    {
        let mut demo = demo(&["--database", &format!("{scheme}://me:hunter2@{}/shop", nobody.address())])?;
        assert!(!demo.wait(PATIENCE).await?.success());
        let shown = demo.log_tail();
        assert!(shown.contains(explanation) && !shown.contains("hunter2"), "{shown}");
    }
    Ok(())
}
