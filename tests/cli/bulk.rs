//! A bulk action's account of itself, against a stand-in that treats each saga as its id says.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sagastream_stack::{Port, wait_for};
use serde_json::{Value, json};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::process::{Child, Command};

type Posted = Arc<Mutex<Vec<String>>>;

fn label(status: &str) -> Value {
    json!({"saga": "order", "version": "1", "status": status, "state": "PENDING", "needsPerson": true})
}

async fn describe(Path(id): Path<String>) -> Json<Value> {
    let status = if id == "moved" { "running" } else { "parked" };
    Json(json!({
        "sagaId": id, "version": "1", "status": status, "startedAt": "2027-01-02T10:15:02Z", "label": label(status),
        "explanation": [], "waitingFor": [], "steps": [], "history": [], "historyDropped": 0, "actions": [],
        "participants": [],
    }))
}

async fn retry(State(posted): State<Posted>, Path(id): Path<String>) -> (StatusCode, Json<Value>) {
    posted.lock().unwrap().push(id.clone());
    let accepted = json!({"sagaId": id, "status": "running"});
    let (status, body) = match id.split('-').next() {
        Some("slow") => (StatusCode::ACCEPTED, accepted),
        Some("refused") => (StatusCode::CONFLICT, json!({"error": "there is nothing to retry"})),
        Some("away") => (StatusCode::SERVICE_UNAVAILABLE, json!({"error": "its task is moving"})),
        _ => (StatusCode::OK, accepted),
    };
    (status, Json(body))
}

/// Starts a bulk retry of these sagas, and gives the ids that it posts to.
async fn retry_all(ids: &[&str], partial: bool, flags: &[&str]) -> (Child, Posted) {
    let row = |id: &&str| {
        let mut row = label("parked");
        (row["sagaId"], row["startedAt"]) = (json!(id), json!("2027-01-02T10:15:02Z"));
        row
    };
    let missing = Vec::from_iter(partial.then(|| json!({"task": 3, "reason": "its instance is gone"})));
    let list = json!({"sagas": Vec::from_iter(ids.iter().map(row)), "partial": partial, "missing": missing});
    let posted = Posted::default();
    let router = Router::new()
        .route("/api/v1/sagas", get(async move || Json(list)))
        .route("/api/v1/sagas/{id}", get(describe))
        .route("/api/v1/sagas/{id}/retry", post(retry))
        .with_state(Arc::clone(&posted));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = listener.local_addr().unwrap().to_string();
    tokio::spawn(async { axum::serve(listener, router).await });

    let mut command = Command::new(env!("CARGO_BIN_EXE_sagastream"));
    command.args(["retry", "--status", "parked", "--reason", "r", "--author", "a", "--yes", "--url", &url]);
    (command.args(flags).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(), posted)
}

async fn ended(child: Child) -> (i32, String, String) {
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[tokio::test]
async fn every_saga_is_accounted_for_and_one_that_has_moved_on_is_left_alone() {
    let ids = ["fine-1", "refused-1", "moved", "slow", "fine-2", "away", "refused-2"];
    let began = Instant::now();
    let (child, posted) = retry_all(&ids, false, &["--rate", "20"]).await;
    let (code, report, _) = ended(child).await;
    assert!(began.elapsed() >= Duration::from_millis(6 * 50), "it was not paced");
    let expected = "\
Of 7 sagas:
  2  applied
  1  accepted, but not yet seen applied
     slow
  1  skipped: no longer matched
     moved
  2  refused: there is nothing to retry
     refused-1, refused-2
  1  failed: its task is moving
     away
";
    assert_eq!((code, report.as_str()), (6, expected));
    assert!(!posted.lock().unwrap().contains(&"moved".into()));
}

#[tokio::test]
async fn a_partial_preview_is_said_and_ends_with_its_own_code() {
    let (code, report, preview) = ended(retry_all(&["fine"], true, &[]).await.0).await;
    assert_eq!((code, report.as_str()), (5, "Of 1 saga:\n  1  applied\n"));
    assert!(
        preview.contains("partial, so more may match: it lacks task 3 (its instance is gone)"),
        "{preview}"
    );
}

#[tokio::test]
async fn ctrl_c_stops_it_with_a_true_report() {
    let ids = Vec::from_iter((0..200).map(|number| format!("fine-{number}")));
    let ids = Vec::from_iter(ids.iter().map(String::as_str));
    let (child, posted) = retry_all(&ids, false, &["--rate", "2", "--json"]).await;
    let count = || posted.lock().unwrap().len();
    wait_for("the first retry", async || Ok((count() > 0).then_some(()))).await.unwrap();
    kill(Pid::from_raw(child.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
    let (code, report, _) = ended(child).await;
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(
        (code, &report["applied"], &report["notTried"]),
        (130, &json!(count()), &json!(200 - count()))
    );
}

#[tokio::test]
async fn a_reader_that_has_gone_is_no_error() {
    let (mut child, _) = retry_all(&["fine-1", "fine-2"], false, &[]).await;
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(child.wait().await.unwrap().code(), Some(0));
}

#[tokio::test]
async fn with_no_instance_nothing_is_previewed_and_the_code_says_unreachable() {
    let port = Port::claim().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_sagastream"));
    command.args(["retry", "--attention", "--dry-run", "--url", &port.address().to_string()]);
    let output = command.output().await.unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(6), 0));
}
