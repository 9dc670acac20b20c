//! Lists and counts, gathered from two instances.

use crate::rig::{Api, App, impatient_saga, saga_path};
use anyhow::Result;
use nix::sys::signal::Signal;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a Value> {
    rows.as_array().expect("rows").iter().map(|row| &row[field]).collect()
}

/// The ids on all pages.
async fn ids(api: &Api, query: &str) -> Result<Vec<String>> {
    let (mut ids, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page = api.get(&format!("/sagas?{query}&limit=7&cursor={after}")).await?;
        assert_eq!(page["partial"], false, "{page}");
        ids.extend(column(&page["sagas"], "sagaId").iter().flat_map(|id| id.as_str()).map(String::from));
        cursor = page["nextCursor"].as_str().map(String::from);
    }
    Ok(ids)
}

#[tokio::test]
async fn every_saga_is_listed_once_from_either_instance_and_a_lost_instance_is_named() -> Result<()> {
    let mut app = App::start(&impatient_saga(), 2, &[]).await?;
    // Sagas that start in the same millisecond are in the order of their ids.
    let mut all: Vec<_> = (0..26).map(|number| format!("a-{number:02}")).collect();
    for id in &all {
        app.start_order(id).await?;
    }
    app.park_order("b/parked é").await?;
    app.start_order("c").await?;
    app.answer("inventory", "c", "ReserveStock", "StockRejected").await?;
    all.extend(["b/parked é".into(), "c".into()]);
    for instance in &app.instances {
        lists_and_counts_agree(&instance.api, &all).await?;
    }
    mistakes_are_named(&app.api).await?;

    let (near, far) = (app.api.clone(), app.instances[1].api.url.clone());
    let tasks = near.get("/tasks").await?;
    let lost: Vec<_> =
        tasks["tasks"].as_array().expect("tasks").iter().filter(|task| task["owner"] == far).collect();
    assert_eq!((lost.len(), column(&tasks["instances"], "running")), (6, vec![&json!(6); 2]));
    app.instances[1].process.signal(Signal::SIGSTOP);
    let (list, counts, overview, tasks) =
        tokio::try_join!(near.get("/sagas"), near.get("/counts"), near.get("/overview"), near.get("/tasks"))?;
    for answer in [&list, &counts, &overview, &tasks] {
        assert_eq!(answer["partial"], true, "{answer}");
        assert_eq!(column(&answer["missing"], "task"), Vec::from_iter(lost.iter().map(|task| &task["task"])));
        assert!(
            answer["missing"][0]["reason"].to_string().contains(&format!("{far}, which does not answer")),
            "{answer}"
        );
    }
    let listed = column(&list["sagas"], "sagaId").len();
    assert!((1..all.len()).contains(&listed) && counts["total"] == listed, "{list} {counts}");
    assert_eq!(overview["tasks"], json!({"total": 12, "running": 6}));
    assert!(
        tasks["instances"]
            .as_array()
            .expect("instances")
            .contains(&json!({"address": far, "reachable": false, "running": 0, "standby": 0}))
    );

    // While the tasks move, an answer is whole or says that it is not.
    app.instances[1].process.kill();
    let whole = near.until("/counts", |counts| counts["partial"] == false).await?;
    assert_eq!(whole["total"], all.len());
    assert_eq!(near.get(&saga_path("b/parked é")).await?["status"], "parked");
    Ok(())
}

async fn lists_and_counts_agree(api: &Api, all: &[String]) -> Result<()> {
    let is_current =
        |counts: &Value| column(&counts["groups"], "status") == ["parked", "running", "compensated"];
    let counts =
        api.until("/counts", |counts| is_current(counts) && counts["groups"][1]["count"] == 26).await?;
    assert_eq!((&counts["total"], &counts["groups"][0]["step"]), (&json!(28), &json!("charge")));
    assert!(ids(api, "").await?.iter().eq(all.iter().rev()));
    for (filter, wanted) in [
        ("saga=order&newerThan=1h", all),
        ("status=parked,compensated", &all[26..]),
        ("state=pending", &all[..26]),
        ("step=charge&cause=silence", &all[26..27]),
        ("attention=true", &all[26..27]),
        ("prefix=a-1", &all[10..20]),
        ("prefix=b%2Fparked+%C3%A9&olderThan=0s", &all[26..27]),
        ("olderThan=1h", &[]),
        ("olderThan=2h&newerThan=1h", &[]),
    ] {
        assert_eq!(ids(api, &format!("{filter}&order=oldest")).await?, wanted, "{filter}");
        assert_eq!(api.get(&format!("/counts?{filter}")).await?["total"], wanted.len(), "{filter}");
    }
    let definition = &api.get("/definitions").await?["definitions"][0];
    assert_eq!([&definition["open"], &definition["total"]], [27, 28]);
    let started = |overview: &Value| {
        column(&overview["trend"], "startedPerSecond").iter().flat_map(|rate| rate.as_f64()).sum::<f64>()
            * 5.0
    };
    assert_eq!(
        api.until("/overview", |overview| started(overview).round() == 28.0).await?["groups"],
        counts["groups"]
    );
    Ok(())
}

async fn mistakes_are_named(api: &Api) -> Result<()> {
    let newest = api.get("/sagas?limit=1").await?["nextCursor"].as_str().expect("a cursor").to_owned();
    for (query, remedy) in [
        ("staus=parked", "status"),
        ("status=stuck", "parked"),
        ("state=PENDNG", "PENDING"),
        ("step=pay", "charge, reserve"),
        ("olderThan=5", "5m"),
        ("limit=1001", "1000"),
        ("cursor=abc", "nextCursor"),
        (&format!("order=oldest&cursor={newest}"), "same order"),
    ] {
        let (status, body) = api.send(api.request(Method::GET, &format!("/sagas?{query}"))).await?;
        assert!(
            status == StatusCode::BAD_REQUEST && body["error"].to_string().contains(remedy),
            "{query}: {body}"
        );
    }
    Ok(())
}
