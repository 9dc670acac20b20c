//! Submits orders over one HTTP/2 connection and waits for each final state.
//! An error or a wrong final state fails the whole run.

use crate::Error;
use crate::order::Order;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

const ORDER_TIMEOUT: Duration = Duration::from_secs(60);

type Ingress = http2::SendRequest<Full<Bytes>>;

async fn connect(port: u16) -> Result<Ingress, Error> {
    let stream = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
    stream.set_nodelay(true)?;
    let (ingress, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(ingress)
}

/// Returns the milliseconds from `since` to the order's final state.
async fn place(mut ingress: Ingress, id: i64, since: Instant) -> Result<f64, Error> {
    let order = Order::numbered(id);
    let request = hyper::Request::post(format!("http://127.0.0.1/restate/call/OrderSaga/{id}/run"))
        .header("content-type", "application/json")
        .body(Full::from(serde_json::to_vec(&order)?))?;
    let body = tokio::time::timeout(ORDER_TIMEOUT, async {
        ingress.send_request(request).await?.into_body().collect().await
    })
    .await??
    .to_bytes();
    if serde_json::from_slice::<&str>(&body).ok() != Some(order.expected_status()) {
        return Err(format!("order {id}: expected {}, got {body:?}", order.expected_status()).into());
    }
    Ok(since.elapsed().as_secs_f64() * 1e3)
}

/// Keeps `in_flight` orders going for `seconds`, then drains.
pub async fn closed(port: u16, first_id: i64, seconds: u64, in_flight: u32) -> Result<(), Error> {
    let ingress = connect(port).await?;
    let next_id = Arc::new(AtomicI64::new(first_id));
    let start = Instant::now();
    let mut customers = JoinSet::new();
    for _ in 0..in_flight {
        let (ingress, next_id) = (ingress.clone(), next_id.clone());
        customers.spawn(async move {
            let mut latencies = Vec::new();
            while start.elapsed().as_secs() < seconds {
                let id = next_id.fetch_add(1, Ordering::Relaxed);
                latencies.push(place(ingress.clone(), id, Instant::now()).await?);
            }
            Ok::<_, Error>(latencies)
        });
    }
    let mut latencies = Vec::new();
    while let Some(customer) = customers.join_next().await {
        latencies.extend(customer??);
    }
    report(latencies, 0, start)
}

/// Submits `rate` evenly spaced orders a second whatever the answers. Latency
/// counts from when an order was due, so a stall cannot hide the orders behind it.
/// An order that falls due while `backlog` are under way is shed.
pub async fn open(port: u16, first_id: i64, seconds: u32, rate: u32, backlog: usize) -> Result<(), Error> {
    let ingress = connect(port).await?;
    let (ticks, mut due_orders) = tokio::sync::mpsc::unbounded_channel();
    let start = Instant::now();
    // A thread keeps the pace, as Tokio's timer rounds up to a millisecond.
    std::thread::spawn(move || {
        for n in 0..seconds * rate {
            let due = start + Duration::from_secs(n.into()) / rate;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            if ticks.send(due).is_err() {
                return;
            }
        }
    });
    let mut orders = JoinSet::new();
    let (mut latencies, mut shed) = (Vec::new(), 0);
    while let Some(due) = due_orders.recv().await {
        while let Some(ended) = orders.try_join_next() {
            latencies.push(ended??);
        }
        if orders.len() < backlog {
            orders.spawn(place(ingress.clone(), first_id + (latencies.len() + orders.len()) as i64, due));
        } else {
            shed += 1;
        }
    }
    while let Some(ended) = orders.join_next().await {
        latencies.push(ended??);
    }
    report(latencies, shed, start)
}

fn report(mut latencies: Vec<f64>, shed: u64, start: Instant) -> Result<(), Error> {
    let seconds = start.elapsed().as_secs_f64();
    latencies.sort_by(f64::total_cmp);
    let last = latencies.len().checked_sub(1).ok_or("no order finished")?;
    let quantile = |q: f64| latencies[(last as f64 * q).round() as usize];
    let summary = serde_json::json!({
        "sagas": latencies.len(),
        "shed": shed,
        "seconds": seconds,
        "p50_ms": quantile(0.50),
        "p99_ms": quantile(0.99),
    });
    println!("{summary}");
    Ok(())
}
