//! Starting sagas with `POST /api/v1/sagas`.

use crate::site::{Broker, Pace, Plan, Site};
use anyhow::{Result, ensure};
use axum::http::{Request, StatusCode, header};
use futures_util::future::try_join_all;
use sagastream_auditor::Latencies;
use sagastream_console::Courier;
use sagastream_proto::Encoding;
use sagastream_rig::{Fate, Shape};
use sagastream_transport::DEFAULT_PARTITIONS;
use serde::Deserialize;
use std::time::{Duration, Instant};

/// With how many clients are many.
const CASES: [(Shape, usize); 2] = [(Shape::small(Encoding::Json), 256), (Shape::large(Encoding::Json), 32)];

pub(crate) struct Starter {
    courier: Courier,
    shape: Shape,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    saga_id: String,
    state: Option<String>,
}

pub(crate) async fn measure(broker: &Broker, span: Duration) -> Result<()> {
    println!(
        "\nPOST /api/v1/sagas. The rate and the CPU are of whole sagas, and the times are of the requests"
    );
    println!(
        "{:<9}{:<6}{:>8}{:>9}{:>9}{:>9}{:>14}",
        "Payload", "Wait", "Clients", "Sagas/s", "p50", "p99", "CPU µs/saga"
    );
    for (shape, many) in CASES {
        let mut site = broker.site(Plan { shape, is_prompt: true, ..Plan::default() }).await?;
        let starter = Starter::new(shape);
        site.fill(100, 100).await?;
        for (waits, clients) in [(false, 1), (false, many), (true, 1), (true, many)] {
            let (pace, times) = starter.keep_starting(&mut site, waits, clients, span).await?;
            let Pace { sagas_a_second: rate, cpu_micros_a_saga: cpu } = pace;
            let (size, wait) = (shape.size(), if waits { "yes" } else { "no" });
            let [p50, p99] = [50, 99].map(|percent| times.percentile(percent));
            println!("{size:<9}{wait:<6}{clients:>8}{rate:>9.0}{p50:>9.1?}{p99:>9.1?}{cpu:>14.0}");
        }
    }
    first_uses(broker).await
}

async fn first_uses(broker: &Broker) -> Result<()> {
    let mut site = broker.site(Plan::default()).await?;
    let took = Starter::new(Shape::default()).start(&site, false).await?;
    println!("An instance's first write: {took:.1?}");
    site.drain().await?;

    let second = broker.second_instance(&site).await?;
    let has_half = async |site: &Site| {
        let counts = [site.instance.running_tasks().await?, second.running_tasks().await?];
        Ok((counts == [Some(DEFAULT_PARTITIONS / 2); 2]).then_some(()))
    };
    site.until("the tasks to be shared", has_half).await?;
    site.until_total("counts", 1).await?;
    let began = Instant::now();
    let counts = second.api("counts").await?;
    println!("An instance's first question to another: {:.1?}", began.elapsed());
    ensure!(counts["total"] == 1 && counts["partial"] != true, "the counts are {counts}");
    Ok(())
}

impl Starter {
    pub(crate) fn new(shape: Shape) -> Self {
        Self { courier: Courier::http(), shape }
    }

    /// Starts the site's next order, and gives the time until the answer.
    pub(crate) async fn start(&self, site: &Site, waits: bool) -> Result<Duration> {
        let order = site.driver.play().ledger.admit();
        let head = format!(r#"{{"sagaId":"{}","saga":"order","payload":"#, order.saga_id());
        let url = format!("{}/api/v1/sagas{}", site.instance.url(), if waits { "?wait=30s" } else { "" });
        let request = Request::post(url).header(header::CONTENT_TYPE, "application/json");
        let request = request.body([head.as_bytes(), &self.shape.parts(order), b"}"].concat())?;

        let began = Instant::now();
        let response = self.courier.exchange(request).await?;
        let took = began.elapsed();
        let expected = match order.fate() {
            _ if !waits => (StatusCode::ACCEPTED, None),
            Fate::Confirmed => (StatusCode::OK, Some("CONFIRMED")),
            Fate::OutOfStock => (StatusCode::OK, Some("REJECTED")),
            Fate::Declined => (StatusCode::OK, Some("CANCELLED")),
        };
        let is_right = serde_json::from_slice(response.body()).is_ok_and(|answer: Answer| {
            answer.saga_id == order.saga_id() && (response.status(), answer.state.as_deref()) == expected
        });
        ensure!(is_right, "the start of {} was answered with {response:?}", order.saga_id());
        Ok(took)
    }

    async fn keep_starting(
        &self,
        site: &mut Site,
        waits: bool,
        clients: usize,
        span: Duration,
    ) -> Result<(Pace, Latencies)> {
        let (until, mut times) = (Instant::now() + span, Vec::new());
        let client = async |site: &Site| {
            let mut times = Vec::new();
            while Instant::now() < until {
                times.push(self.start(site, waits).await?);
            }
            anyhow::Ok(times)
        };
        let all = async |site: &mut Site| {
            times = try_join_all((0..clients).map(|_| client(site))).await?.concat();
            site.drain().await
        };
        Ok((site.pace_of(all).await?, Latencies::new(times)))
    }
}
