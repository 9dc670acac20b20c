//! The ticketing API of `examples/bridge`, which misbehaves as a test tells it to.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// Answers this, and does nothing.
    Status(u16),
    /// Acts, and never answers.
    Hang,
    /// Acts, and answers 500.
    Crash,
    /// Acts, and answers with two million bytes.
    Flood,
    /// Answers this, with the request's token in its body.
    Echo(u16),
    RetryAfterSeconds(u64),
    RetryAfterDate(u64),
}

#[derive(Clone)]
pub(crate) struct Seen {
    /// Such as `POST /tickets`.
    pub(crate) line: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
    pub(crate) at: Instant,
}

#[derive(Default)]
pub(crate) struct Books {
    pub(crate) seen: Vec<Seen>,
    /// For the next POSTs.
    pub(crate) faults: VecDeque<Fault>,
    /// Answers 500 to every new ticket that has no fault of its own.
    pub(crate) down_after_faults: bool,
    /// Each ticket's key and status. Its id is its place plus one.
    pub(crate) tickets: Vec<(String, &'static str)>,
}

pub(crate) async fn serve(books: Arc<Mutex<Books>>) -> anyhow::Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer).with_state(books)).into_future());
    Ok(url)
}

async fn answer(State(books): State<Arc<Mutex<Books>>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(axum::body::to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
    let seen = Seen {
        line: format!("{} {}", head.method, head.uri),
        headers: head.headers,
        body,
        at: Instant::now(),
    };
    books.lock().seen.push(seen.clone());
    let fault = if head.method == "POST" { books.lock().faults.pop_front() } else { None };
    let status = |code| StatusCode::from_u16(code).unwrap();
    match fault {
        Some(Fault::Status(code)) => return (status(code), [("location", "/moved")]).into_response(),
        Some(Fault::Echo(code)) => {
            let token = seen.headers["authorization"].to_str().unwrap().trim_start_matches("Bearer ");
            return (status(code), Json(json!({ "id": token, "error": format!("bad: {token}") })))
                .into_response();
        }
        Some(Fault::RetryAfterSeconds(seconds)) => {
            return (status(429), [("retry-after", seconds.to_string())]).into_response();
        }
        Some(Fault::RetryAfterDate(seconds)) => {
            // The API's clock is far from the bridge's.
            let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
            let [date, until] = [now, now + Duration::from_secs(seconds)].map(httpdate::fmt_http_date);
            return (status(503), [("date", date), ("retry-after", until)]).into_response();
        }
        None if seen.line == "POST /tickets" && books.lock().down_after_faults => {
            return status(500).into_response();
        }
        _ => {}
    }
    let (code, ticket) = books.lock().act(&seen);
    match fault {
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Crash) => status(500).into_response(),
        Some(Fault::Flood) => Json(json!({ "id": 99, "filler": "x".repeat(2_000_000) })).into_response(),
        _ => (status(code), Json(ticket)).into_response(),
    }
}

impl Books {
    fn act(&mut self, seen: &Seen) -> (u16, Value) {
        let place = |tickets: &[(String, _)], key: &str| tickets.iter().position(|(known, _)| known == key);
        let found = match seen.line.split('?').next().unwrap().split('/').collect::<Vec<_>>()[..] {
            ["POST ", "tickets"] if seen.body.contains(r#""subject":"""#) => {
                return (422, json!({ "error": "the subject is empty" }));
            }
            ["POST ", "tickets"] => {
                let key = seen.headers["idempotency-key"].to_str().unwrap();
                if place(&self.tickets, key).is_none() {
                    self.tickets.push((key.into(), "open"));
                }
                place(&self.tickets, key)
            }
            ["GET ", "tickets", "by-reference", key] => place(&self.tickets, key),
            ["POST ", "tickets", id, "cancel"] => {
                let at = id.parse::<usize>().unwrap() - 1;
                self.tickets[at].1 = "cancelled";
                Some(at)
            }
            ["POST ", "voids", key] => {
                self.tickets.extend(place(&self.tickets, key).is_none().then(|| (key.into(), "cancelled")));
                place(&self.tickets, key)
            }
            ["PUT ", ..] => return (200, json!({})),
            _ => None,
        };
        found.map_or((404, json!({})), |at| (200, json!({ "id": at + 1, "status": self.tickets[at].1 })))
    }
}
