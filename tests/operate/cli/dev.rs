//! `sagastream dev`, from a new saga file to Ctrl-C.

use super::{Cli, assert_says};
use crate::rig::Api;
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use sagastream_stack::{DataFolder, PATIENCE, Port, Process};
use std::process::Command;
use tokio::net::TcpStream;

#[tokio::test]
async fn dev_runs_a_new_saga_offers_a_start_that_works_and_leaves_nothing_behind() -> Result<()> {
    let (folder, port) = (DataFolder::temporary()?, Port::claim()?);
    let (file, url) = (folder.path().join("booking.toml"), format!("http://{}", port.address()));
    let cli = Cli(&url);
    cli.expect(0, &format!("init {}", file.display())).await?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_sagastream"));
    command.arg("dev").arg(&file).args(["--listen", &port.address().to_string()]);
    let mut dev = Process::spawn(&folder, "dev", command)?;
    let log = dev.log_path().to_owned();
    let said = || std::fs::read_to_string(&log).unwrap_or_default();
    dev.wait_until_ready(async || said().contains("payment reads payment.commands")).await?;
    let after = |label: &str| {
        said()
            .lines()
            .find_map(|line| Some(line.trim().strip_prefix(label)?.trim().to_owned()))
            .context(said())
    };

    assert_eq!(after("console")?, format!("{url}/"));
    assert_says(&Api::new(url.clone())?.text("/").await?, &["<html"]);
    cli.expect(0, &format!("start {}", after("sagastream start")?.replace('\'', ""))).await?;
    cli.until("describe booking-1", "booking-1 is running").await?;

    dev.signal(Signal::SIGINT);
    assert!(dev.wait(PATIENCE).await?.success());
    assert!(TcpStream::connect(port.address()).await.is_err());
    assert!(!std::fs::exists(after("log")?)?);
    Ok(())
}
