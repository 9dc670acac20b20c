//! What an instance counts. Only committed work is counted.

use crate::board::Census;
use crate::outputs::{Outputs, Timings};
use crate::trend::Trend;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
};
use sagastream_proto::Timestamp;
use sagastream_transport::telemetry::{register, render_metrics};
use std::time::Duration;

/// From a step on an idle system to a saga that waits a day for a person.
const LATENCY_SECONDS: [f64; 16] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0, 600.0, 3600.0, 86400.0];

pub(crate) struct Metrics {
    pub trend: Trend,
    registry: Registry,
    pub doubts: IntCounter,
    pub restored: IntCounter,
    tasks: IntGaugeVec,
    records_left: IntGauge,
    dead_letters: IntCounter,
    forwarded: IntCounter,
    commit_seconds: Histogram,
    batch_records: Histogram,
    saga_seconds: HistogramVec,
    step_seconds: HistogramVec,
    machine: Vec<IntCounter>,
}

impl Metrics {
    pub(crate) fn new(machine_counters: &[&str]) -> Self {
        let registry = Registry::new_custom(Some("sagastream".into()), None).expect("the prefix is valid");
        let counter = |name, help| register(&registry, IntCounter::new(name, help));
        let histogram = |name, help, first: f64, factor: f64| {
            let buckets = (0..12).map(|power| first * factor.powi(power)).collect();
            register(&registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets)))
        };
        let events = register(
            &registry,
            IntCounterVec::new(Opts::new("saga_events_total", "What happened to sagas"), &["event"]),
        );
        let latency = |name, help, labels: &[&str]| {
            let options = HistogramOpts::new(name, help).buckets(LATENCY_SECONDS.into());
            register(&registry, HistogramVec::new(options, labels))
        };
        Self {
            trend: Trend::default(),
            saga_seconds: latency("saga_seconds", "From a saga's start to its outcome", &["saga"]),
            step_seconds: latency(
                "step_seconds",
                "From a step's first command until it is settled",
                &["saga", "step"],
            ),
            doubts: counter("transactions_in_doubt_total", "Transactions whose tasks had to be restored"),
            restored: counter(
                "restored_records_total",
                "Changelog records read to restore tasks, or as their standby",
            ),
            tasks: register(
                &registry,
                IntGaugeVec::new(Opts::new("tasks", "This instance's tasks"), &["phase"]),
            ),
            records_left: register(
                &registry,
                IntGauge::new("restore_records_left", "Changelog records that are still to be read"),
            ),
            dead_letters: counter("dead_letters_total", "Records sent to the dead letter topic"),
            forwarded: counter("forwarded_records_total", "Records that came on another task's partition"),
            commit_seconds: histogram("commit_seconds", "Time to send and commit a transaction", 0.001, 2.0),
            batch_records: histogram("batch_records", "Input records in a transaction", 1.0, 2.5),
            machine: machine_counters.iter().map(|name| events.with_label_values(&[name])).collect(),
            registry,
        }
    }

    pub(crate) fn committed(&self, outputs: &Outputs, took: Duration) {
        self.commit_seconds.observe(took.as_secs_f64());
        self.batch_records.observe(outputs.consumed as f64);
        self.dead_letters.inc_by(outputs.dead_letters);
        self.forwarded.inc_by(outputs.forwarded);
        self.machine.iter().zip(outputs.counts()).for_each(|(counter, &count)| counter.inc_by(count));
        for Timings { saga, step, took } in &outputs.timings {
            let histogram = match step {
                Some(step) => self.step_seconds.with_label_values(&[saga, step]).local(),
                None => self.saga_seconds.with_label_values(&[saga]).local(),
            };
            took.iter().for_each(|took| histogram.observe(took.as_secs_f64()));
            histogram.flush();
        }
        self.trend.committed(outputs, Timestamp::now());
    }

    pub(crate) fn render(&self, census: &Census) -> String {
        let &Census { owned, running, standby, records_left, .. } = census;
        for (phase, count) in [("running", running), ("restoring", owned - running), ("standby", standby)] {
            self.tasks.with_label_values(&[phase]).set(count as i64);
        }
        self.records_left.set(records_left);
        render_metrics(&self.registry)
    }
}
