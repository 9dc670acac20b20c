//! The doctor, on faults that are hard to give a real instance.

use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::process::Command;

#[tokio::test]
async fn a_lost_peer_fails_and_a_wrong_clock_or_an_old_version_warns() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let instance = |address: &str, reachable| json!({"address": address, "reachable": reachable, "running": 0, "standby": 0});
    let tasks = json!({
        "tasks": [{"task": 0, "phase": "elsewhere", "recordsLeft": 0}],
        "instances": [instance(&url, true), instance(&format!("{url}/lost"), false)],
        "partial": true, "missing": [],
    });
    let overview = json!({
        "app": "shop", "total": 0, "groups": [], "deadLetters": 2, "participants": [], "trend": [],
        "tasks": {"total": 1, "running": 0}, "partial": true, "missing": [],
    });
    let old = json!({"saga": "order", "version": "1", "current": false, "open": 3, "total": 3, "steps": []});
    let definitions = json!({"definitions": [old], "partial": true, "missing": []});
    let router = Router::new()
        .route("/ready", get(async || "ready"))
        .route("/api/v1/tasks", get(async || ([("date", "Sun, 06 Nov 1994 08:49:37 GMT")], Json(tasks))))
        .route("/api/v1/overview", get(async || Json(overview)))
        .route("/api/v1/definitions", get(async || Json(definitions)));
    tokio::spawn(async { axum::serve(listener, router).await });

    let mut doctor = Command::new(env!("CARGO_BIN_EXE_sagastream"));
    let output = doctor.args(["doctor", "--json", "--url", &url]).output().await.unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap();
    let named = |result: &str| {
        Vec::from_iter(
            checks.iter().filter(|it| it["result"] == result).map(|it| it["name"].as_str().unwrap()),
        )
    };
    assert_eq!(named("failure"), ["tasks", "peers", "dead letters"], "{report}");
    assert_eq!(named("warning"), ["sagas", "versions", "clock"], "{report}");
    assert!(checks.iter().all(|check| check["remedy"].is_string() == (check["result"] != "ok")));
    assert_eq!(output.status.code(), Some(10));
}
