//! Logs and metrics.

use std::io::IsTerminal;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The `Content-Type` of [`render_metrics`].
pub const METRICS_CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

/// Sends logs to standard error. `RUST_LOG` sets the level, such as `warn,sagastream_processor=debug`.
pub fn init_logs() {
    let wanted = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse().ok());
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry()
        .with(wanted.unwrap_or_else(|| Targets::new().with_default(Level::INFO)))
        .with(lines)
        .init();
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
