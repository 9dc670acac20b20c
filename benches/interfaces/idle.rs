//! The CPU that an instance uses while it has nothing to do.

use crate::http::Starter;
use crate::site::{Broker, Plan, Site};
use anyhow::{Result, ensure};
use sagastream_rig::{Meter, Shape};
use std::net::TcpListener;
use std::time::Duration;

/// For the last sagas to reach the store.
const SETTLING: Duration = Duration::from_secs(3);

pub(crate) async fn measure(broker: &Broker, span: Duration) -> Result<()> {
    let webhook = TcpListener::bind("127.0.0.1:0")?;
    let flags = ["--alert-webhook", &format!("http://{}/", webhook.local_addr()?)];
    let mut without = used_site(broker, &[]).await?;
    let mut with = used_site(broker, &flags).await?;
    with.run_for(SETTLING).await?;
    let rest = async |site: &mut Site| site.run_for(span).await;
    let used = tokio::try_join!(without.cpu_seconds_of(rest), with.cpu_seconds_of(rest))?;

    println!("\nIdle for {span:?}, after the API has been used");
    println!("{:<15}{:>24}{:>13}", "Alert webhook", "% of a core (bar: 1)", "Resident MB");
    for (name, site, seconds) in [("without", &without, used.0), ("with", &with, used.1)] {
        let resident = Meter::resident_megabytes(&site.instance.process)?;
        println!("{name:<15}{:>24.2}{resident:>13.0}", 100.0 * seconds / span.as_secs_f64());
    }
    webhook.set_nonblocking(true)?;
    ensure!(webhook.accept().is_err(), "an alert was sent, though nothing needs a person");
    Ok(())
}

/// Everything that an instance sets up at its first use is set up.
async fn used_site(broker: &Broker, flags: &[&str]) -> Result<Site> {
    let mut site = broker.site(Plan { flags, ..Plan::default() }).await?;
    site.fill(1_000, 1_000).await?;
    Starter::new(Shape::default()).start(&site, true).await?;
    site.drain().await?;
    for path in ["overview", "sagas", "definitions", "tasks", "participants", "dead-letters"] {
        site.instance.api(path).await?;
    }
    ensure!(site.instance.running_tasks().await?.is_some(), "the instance is not ready");
    Ok(site)
}
