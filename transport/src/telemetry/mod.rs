//! Logs, metrics and traces.

mod export;
mod otlp;
mod settings;
mod span;

pub use span::{Span, SpanKind};

use std::io::IsTerminal;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The `Content-Type` of [`render_metrics`].
pub const METRICS_CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

const LOG_FORMAT: &str = "SAGASTREAM_LOG_FORMAT";

/// Dropping it sends the spans that are still queued, and waits a few seconds at most for that.
#[must_use = "spans are exported only until it is dropped"]
pub struct Telemetry {
    _exporter: Option<export::Exporter>,
}

/// Sets up logs, and the export of traces if the `OTEL_*` variables ask for it. Call it once.
pub fn init(service: &str) -> Telemetry {
    init_logs();
    export_traces(service)
}

/// The part of [`init`] for a program that sets up its own logs. A wrong setting is logged and stops nothing.
pub fn export_traces(service: &str) -> Telemetry {
    let settings = settings::Settings::read(service, &variable);
    let exporter = settings.and_then(|settings| settings.map(export::Exporter::start).transpose());
    let exporter = exporter.inspect_err(|why| tracing::error!("traces are not exported: {why}"));
    Telemetry { _exporter: exporter.ok().flatten() }
}

/// Sends logs to standard error. `RUST_LOG` sets the level, such as `warn,sagastream_processor=debug`, and
/// `SAGASTREAM_LOG_FORMAT=json` makes each line a JSON object.
pub fn init_logs() {
    let wanted = variable("RUST_LOG").and_then(|filter| filter.parse().ok());
    let format = variable(LOG_FORMAT).map_or("text".into(), |format| format.to_lowercase());
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match &*format {
        "json" => lines.json().flatten_event(true).boxed(),
        _ => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    tracing_subscriber::registry()
        .with(wanted.unwrap_or_else(|| Targets::new().with_default(Level::INFO)))
        .with(crate::Throttle::default())
        .with(lines)
        .init();
    if !matches!(&*format, "json" | "text") {
        tracing::warn!("{LOG_FORMAT} is {format:?}: use json or text");
    }
}

/// An environment variable, unless it is unset or blank.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Adds a metric that has just been made to a registry, and returns it.
pub fn register<C: prometheus::core::Collector + Clone + 'static>(
    registry: &prometheus::Registry,
    metric: prometheus::Result<C>,
) -> C {
    let metric = metric.expect("a metric's name and buckets are valid");
    registry.register(Box::new(metric.clone())).expect("metrics have distinct names");
    metric
}

/// A registry's metrics in Prometheus's text format.
pub fn render_metrics(registry: &prometheus::Registry) -> String {
    prometheus::TextEncoder::new().encode_to_string(&registry.gather()).expect("registered metrics are valid")
}

/// An error and its causes, on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
