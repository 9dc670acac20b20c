//! The metrics that are read from the index at each scrape. They cover the instance's running tasks.

use prometheus::{GaugeVec, IntGauge, Opts, Registry};
use sagastream_processor::{Filter, Group, Processor, Sagas, TaskPhase};
use sagastream_proto::Timestamp;
use sagastream_topology::{Label, Standing};
use sagastream_transport::telemetry::{register, render_metrics, with_causes};
use std::time::Duration;

/// A scrape leaves the lag out rather than wait longer for Kafka.
const LAG_PATIENCE: Duration = Duration::from_secs(2);

/// In Prometheus's text format. Every label's values come from the definitions.
pub(crate) async fn render(processor: &Processor<Sagas>) -> String {
    let registry = Registry::new_custom(Some("sagastream".into()), None).expect("the prefix is valid");
    let (counted, lags) = tokio::join!(
        processor.count(Filter::default()),
        tokio::time::timeout(LAG_PATIENCE, processor.lags())
    );
    match counted {
        Ok(found) => add_sagas(&registry, &processor.machine(), &found.items),
        Err(error) => tracing::warn!(error = with_causes(&error), "cannot count the sagas"),
    }
    // A sum that lacks a task would pass for a smaller lag.
    let mut running = processor.tasks().into_iter().filter(|report| report.phase == TaskPhase::Running);
    if let Ok(lags) = lags
        && running.all(|report| lags.iter().any(|&(task, _)| task == report.task))
    {
        let help = "Offsets of the running tasks' inputs that are not committed yet";
        register(&registry, IntGauge::new("input_lag", help)).set(lags.iter().map(|&(_, lag)| lag).sum());
    }
    render_metrics(&registry)
}

fn add_sagas(registry: &Registry, sagas: &Sagas, groups: &[Group]) {
    let gauge = |name, help, labels| register(registry, GaugeVec::new(Opts::new(name, help), labels));
    let counts = gauge("sagas", "Sagas that are kept", &["saga", "status", "state"]);
    let ages = gauge(
        "oldest_saga_age_seconds",
        "Time since the start of the oldest saga that is not over",
        &["saga", "status", "state"],
    );
    let needing = gauge("sagas_needing_attention", "Sagas that need a person", &["saga", "step", "cause"]);
    let now = Timestamp::now();
    for group in groups {
        let label = Standing::from_number(group.class).and_then(|standing| sagas.machine().label(standing));
        let Some(Label { saga, status, state, step, cause, .. }) = &label else { continue };
        let by_state = [saga, status.name(), state];
        counts.with_label_values(&by_state).add(group.count as f64);
        if let Some(oldest) = group.oldest {
            let age = ages.with_label_values(&by_state);
            age.set(age.get().max(now.since(oldest).as_secs_f64()));
        }
        if let Some((step, cause)) = step.as_ref().zip(cause.filter(|cause| cause.needs_person())) {
            needing.with_label_values(&[saga, step, cause.name()]).add(group.count as f64);
        }
    }
}
