//! What the stack promises of the servers that it starts.

use anyhow::Result;
use nix::sys::signal::Signal;
use sagastream_stack::{DataFolder, DatabaseServer, Kafka, Port, Postgres, Process, Proxy, wait_for};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

#[tokio::test]
async fn postgres_keeps_a_commit_through_a_crash_and_a_stop() -> Result<()> {
    let mut postgres = Postgres::start(&DataFolder::temporary()?).await?;
    let database: DatabaseServer = postgres.create_database("it's \"odd\"").await?.parse()?;
    let client = database.connect().await?;
    client.batch_execute("CREATE TABLE kept AS SELECT current_setting('fsync') AS fsync").await?;

    postgres.kill();
    assert!(client.batch_execute("SELECT").await.is_err());
    postgres.restart().await?;
    postgres.stop().await?;
    postgres.restart().await?;

    let kept = database.connect().await?.query_one("SELECT fsync FROM kept", &[]).await?;
    assert_eq!(kept.get::<_, &str>(0), "on");
    Ok(())
}

#[tokio::test]
async fn postgres_turns_away_a_local_user_without_its_password() -> Result<()> {
    let postgres = Postgres::start(&DataFolder::temporary()?).await?;
    let printed: DatabaseServer = postgres.server().to_string().parse()?;
    let error = printed.connect().await.expect_err("the printed URL has no password");
    assert!(format!("{error:#}").contains("password missing"), "{error:#}");
    Ok(())
}

#[tokio::test]
async fn a_proxy_carries_delays_cuts_and_refuses_only_its_own_clients() -> Result<()> {
    let postgres = Postgres::start(&DataFolder::temporary()?).await?;
    let (proxy, proxied) = Proxy::for_postgres(&postgres).await?;
    let (direct, client) = (postgres.server().connect().await?, proxied.connect().await?);
    let long: String = (0..500_000).map(|n| n.to_string()).collect();
    assert!(client.query_one("SELECT $1::text", &[&long]).await?.get::<_, &str>(0) == long);

    let (delay, began) = (Duration::from_millis(100), Instant::now());
    proxy.delay(delay);
    client.batch_execute("SELECT").await?;
    assert!(began.elapsed() >= 2 * delay);

    proxy.cut();
    assert!(client.batch_execute("SELECT").await.is_err());
    let client = proxied.connect().await?;

    proxy.refuse();
    assert!(client.batch_execute("SELECT").await.is_err());
    assert!(proxied.connect().await.is_err());
    proxy.heal();
    let client = proxied.connect().await?;

    drop(proxy);
    assert!(client.batch_execute("SELECT").await.is_err());
    Ok(direct.batch_execute("SELECT").await?)
}

#[tokio::test]
async fn a_program_that_dies_while_starting_is_reported_with_its_last_words() -> Result<()> {
    let mut command = Command::new("sh");
    command.args(["-c", "echo 'no room on the disk' >&2; exit 3"]);
    let mut process = Process::spawn(&DataFolder::temporary()?, "clerk", command)?;
    let error = process.wait_until_ready(async || false).await.expect_err("it has ended").to_string();
    assert!(error.starts_with("clerk ended unexpectedly (exit status: 3)"), "{error}");
    assert!(error.ends_with("no room on the disk"), "{error}");
    Ok(())
}

#[test]
fn a_port_is_never_claimed_twice() -> Result<()> {
    // Among so many random picks from the range, some would fall together.
    let ports = (0..500).map(|_| Port::claim()).collect::<Result<Vec<_>>>()?;
    let distinct: std::collections::BTreeSet<_> = ports.iter().map(Port::address).collect();
    assert_eq!(distinct.len(), ports.len());
    Ok(())
}

/// The test runs a copy of itself as the parent that is killed.
#[tokio::test]
async fn servers_and_their_data_go_when_their_parent_is_killed() -> Result<()> {
    const REPORT: &str = "STACK_TEST_REPORT";
    if let Some(report) = env::var_os(REPORT) {
        let folder = DataFolder::temporary()?;
        let (kafka, postgres) = tokio::try_join!(Kafka::start(&folder), Postgres::start(&folder))?;
        let port = reqwest::Url::parse(&postgres.server().to_string())?.port().unwrap_or_default();
        fs::write(report, format!("{}\n127.0.0.1:{port}\n{}\n", kafka.brokers(), folder.path().display()))?;
        return std::future::pending().await;
    }

    let folder = DataFolder::temporary()?;
    let report = folder.path().join("report");
    let mut command = Command::new(env::current_exe()?);
    command.arg("servers_and_their_data_go").env(REPORT, &report);
    let mut parent = Process::spawn(&folder, "parent", command)?;
    parent
        .wait_until_ready(async || fs::read_to_string(&report).is_ok_and(|text| text.ends_with('\n')))
        .await?;
    let report = fs::read_to_string(&report)?;
    let [kafka, postgres, data] = report.lines().collect::<Vec<_>>()[..] else { panic!("{report}") };
    let present = || {
        [TcpStream::connect(kafka).is_ok(), TcpStream::connect(postgres).is_ok(), Path::new(data).exists()]
    };
    assert_eq!(present(), [true; 3]);

    parent.signal(Signal::SIGKILL);
    wait_for("the servers and their data to go", async || Ok((present() == [false; 3]).then_some(()))).await
}
