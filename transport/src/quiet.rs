//! Keeps an outage to a few log lines. A client that cannot connect reports it dozens of times a second.

use rdkafka::ClientContext;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(30);

/// The context of a client whose errors go to [`log_client_error`].
pub struct Quiet;

impl ClientContext for Quiet {
    fn error(&self, error: KafkaError, reason: &str) {
        log_client_error(&error, reason);
    }
}

impl ConsumerContext for Quiet {}

/// Logs a client's error, unless any client of this process has lately had one with the same code.
pub fn log_client_error(error: &KafkaError, reason: &str) {
    static LOGGED: Mutex<Vec<(Option<RDKafkaErrorCode>, Instant)>> = Mutex::new(Vec::new());
    // The end of a partition is reported as an error, to a consumer that has asked to be told.
    if error.rdkafka_error_code() == Some(RDKafkaErrorCode::PartitionEOF) {
        return;
    }
    let Ok(mut logged) = LOGGED.lock() else { return };
    logged.retain(|(_, at)| at.elapsed() < INTERVAL);
    let code = error.rdkafka_error_code();
    if logged.iter().all(|(known, _)| *known != code) {
        logged.push((code, Instant::now()));
        tracing::warn!("Kafka: {reason}");
    }
}
