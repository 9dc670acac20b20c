//! The saturated processor in each encoding, with small payloads and with large ones.

use crate::site::{Broker, Pace, Plan};
use anyhow::Result;
use sagastream_proto::Encoding;
use sagastream_rig::Shape;
use std::time::Duration;

const ROUNDS: usize = 3;
const LARGE_IN_FLIGHT: u64 = 200;

pub(crate) async fn measure(broker: &Broker, in_flight: u64, span: Duration) -> Result<()> {
    println!(
        "\nKafka, saturated: the median of {ROUNDS} rounds, and their range (bar: protobuf is no slower)"
    );
    println!(
        "{:<9}{:<10}{:>10}{:>24}{:>26}{:>9}",
        "Payload", "Encoding", "In flight", "Sagas/s", "CPU µs/saga", "Peak MB"
    );
    compare(broker, Shape::small, in_flight, span).await?;
    compare(broker, Shape::large, LARGE_IN_FLIGHT, span).await
}

async fn compare(
    broker: &Broker,
    shape: fn(Encoding) -> Shape,
    in_flight: u64,
    span: Duration,
) -> Result<()> {
    let mut cases = Vec::new();
    for (name, shape) in [("JSON", shape(Encoding::Json)), ("protobuf", shape(Encoding::Protobuf))] {
        cases.push((name, shape.size(), broker.site(Plan { shape, ..Plan::default() }).await?, Vec::new()));
    }
    for _ in 0..ROUNDS {
        for (.., site, paces) in &mut cases {
            paces.push(site.saturate(in_flight, span).await?);
        }
    }
    for (name, size, site, paces) in cases {
        let rate = spread(&paces, 0, |pace| pace.sagas_a_second);
        let cpu = spread(&paces, 1, |pace| pace.cpu_micros_a_saga);
        println!("{size:<9}{name:<10}{in_flight:>10}{rate:>24}{cpu:>26}{:>9.0}", site.peak_megabytes()?);
    }
    Ok(())
}

fn spread(paces: &[Pace], decimals: usize, figure: fn(&Pace) -> f64) -> String {
    let mut figures: Vec<f64> = paces.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|rank| figures[rank]);
    format!("{median:.decimals$} ({least:.decimals$}-{most:.decimals$})")
}
