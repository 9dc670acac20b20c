//! The application as a whole: its overview, its definitions and its tasks.

use super::Shared;
use super::failure::Failure;
use super::input::NoParameters;
use super::listing::add_up;
use crate::questions::{Inspect, Survey};
use crate::{
    Coverage, DefinitionRow, Definitions, InstanceRow, Overview, SagaFilter, TaskCount, TaskRow, Tasks,
    TrendPoint,
};
use axum::Json;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use sagastream_processor::{SAMPLE_PERIOD, Sample, TaskPhase, TaskReport};
use sagastream_proto::Timestamp;
use sagastream_topology::Tally;
use std::collections::BTreeMap;
use std::time::Duration;

const LONGEST_TREND: Duration = Duration::from_hours(1);

pub(super) async fn overview(api: Shared, _: NoParameters) -> Json<Overview> {
    let names = api.processor.machine().machine().participants();
    let (gathered, participants, dead_letters) =
        tokio::join!(api.owners.gather(Survey), api.watch.health(&names), api.watch.open_dead_letters());
    // An instance that was asked twice has told its whole trend twice.
    let trends: BTreeMap<_, _> =
        gathered.answers.iter().map(|(address, (_, trend))| (address, trend)).collect();
    let trend = trend(trends.into_values().flatten(), Timestamp::now());
    let (total, groups) = add_up(gathered.answers.into_iter().flat_map(|(_, (groups, _))| groups));
    let (all, coverage) = (api.processor.task_count(), gathered.coverage);
    let tasks = TaskCount { total: all, running: all - coverage.missing.len() as u32 };
    let app = api.processor.settings().app.clone();
    Json(Overview { app, total, groups, dead_letters, participants, trend, tasks, coverage })
}

/// A point for each period that is over, from the first in which anything happened.
fn trend<'a>(samples: impl Iterator<Item = &'a Sample>, now: Timestamp) -> Vec<TrendPoint> {
    let mut sums = BTreeMap::<Timestamp, Sample>::new();
    for sample in samples.filter(|sample| now.since(sample.at) <= LONGEST_TREND) {
        sums.entry(sample.at).or_default().add(sample);
    }
    let periods = std::iter::successors(sums.keys().next().copied(), |&at| Some(at + SAMPLE_PERIOD));
    let points = periods.take_while(|&at| at + SAMPLE_PERIOD <= now).map(|at| {
        let sample = sums.remove(&at).unwrap_or_default();
        let rate = |tally| sample.count(tally as usize) as f64 / SAMPLE_PERIOD.as_secs_f64();
        let millis = |quantile| sample.latency(quantile).map(|took| took.as_millis() as u64);
        TrendPoint {
            at,
            started_per_second: rate(Tally::Started),
            completed_per_second: rate(Tally::Completed),
            compensated_per_second: rate(Tally::Compensated),
            parked_per_second: rate(Tally::Parked),
            p50_ms: millis(0.5),
            p99_ms: millis(0.99),
        }
    });
    points.collect()
}

pub(super) async fn definitions(api: Shared, _: NoParameters) -> Json<Definitions> {
    let counts = api.count(SagaFilter::default()).await;
    let row = |saga: &str, version, current, steps| DefinitionRow {
        saga: saga.into(),
        version,
        current,
        open: 0,
        total: 0,
        steps,
    };
    let sagas = api.processor.machine();
    let known = sagas
        .machine()
        .versions()
        .map(|(it, current)| row(it.name(), it.version().to_string(), current, it.outline()));
    let mut rows: BTreeMap<_, _> = known.map(|row| (row.version.clone(), row)).collect();
    for group in counts.groups {
        // Another instance may run a version that this one has yet to load.
        let version = group.label.version;
        let row =
            rows.entry(version.clone()).or_insert_with(|| row(&group.label.saga, version, false, Vec::new()));
        row.total += group.count;
        row.open += group.oldest_started_at.map_or(0, |_| group.count);
    }
    let mut definitions: Vec<_> = rows.into_values().collect();
    definitions.sort_by_key(|row| (row.saga.clone(), !row.current));
    Json(Definitions { definitions, coverage: counts.coverage })
}

pub(super) async fn diagram(
    api: Shared,
    Path(version): Path<String>,
    _: NoParameters,
) -> Result<impl IntoResponse, Failure> {
    let sagas = api.processor.machine();
    let found =
        sagas.machine().versions().find(|(it, _)| it.version().to_string().eq_ignore_ascii_case(&version));
    let unknown = || {
        Failure::new(StatusCode::NOT_FOUND, "no definition has this version: /api/v1/definitions lists them")
    };
    let headers = [
        (header::CONTENT_TYPE, "image/svg+xml"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'"),
    ];
    Ok((headers, found.ok_or_else(unknown)?.0.to_svg()))
}

pub(super) async fn tasks(api: Shared, _: NoParameters) -> Json<Tasks> {
    let gathered = api.owners.gather(Inspect).await;
    let views: BTreeMap<_, _> = gathered.answers.into_iter().collect();
    let row = |task: u32| {
        let seen_as = |phase| {
            views.iter().find_map(|(address, view)| {
                let report = view.tasks.iter().find(|report| (report.task, report.phase) == (task, phase))?;
                let lag = view.lags.iter().find(|(of, _)| *of == task).map(|&(_, lag)| lag);
                let TaskReport { records_left, obstacle, .. } = report.clone();
                Some(TaskRow { task, owner: Some(address.clone()), phase, lag, records_left, obstacle })
            })
        };
        seen_as(TaskPhase::Running).or_else(|| seen_as(TaskPhase::Restoring)).unwrap_or_else(|| TaskRow {
            task,
            owner: api.owners.last_known(task),
            phase: TaskPhase::Elsewhere,
            lag: None,
            records_left: 0,
            obstacle: None,
        })
    };
    let tasks: Vec<_> = (0..api.processor.task_count()).map(row).collect();

    let mut addresses: Vec<_> = views.keys().chain(tasks.iter().flat_map(|row| &row.owner)).collect();
    addresses.sort();
    addresses.dedup();
    let instances = addresses.into_iter().map(|address| {
        let view = views.get(address);
        let count =
            |phase| view.iter().flat_map(|view| &view.tasks).filter(|it| it.phase == phase).count() as u32;
        InstanceRow {
            address: address.clone(),
            reachable: view.is_some(),
            running: count(TaskPhase::Running),
            standby: count(TaskPhase::Standby),
        }
    });
    let instances = instances.collect();
    // A task that is seen restoring is told of in full.
    let mut missing = gathered.coverage.missing;
    missing.retain(|it| tasks[it.task as usize].phase == TaskPhase::Elsewhere);
    Json(Tasks { tasks, instances, coverage: Coverage { partial: !missing.is_empty(), missing } })
}
