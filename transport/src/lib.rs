//! What the processor and the kit share: Kafka settings, topic set-up, dead letters and telemetry.

mod closing;
mod dead_letter;
mod headers;
mod listener;
mod quiet;
mod replication;
mod settings;
mod signals;
pub mod telemetry;
mod throttle;
mod topics;

pub use closing::ClosedAside;
pub use dead_letter::{Attempt, DeadLetter, Origin};
pub use headers::{encoding_of, header, trace_of};
pub use listener::listen_on;
pub use quiet::{Quiet, log_client_error};
pub use replication::TopicFacts;
pub use settings::{KafkaSettings, MAX_RECORD_BYTES};
pub use signals::stop_on_signal;
pub use throttle::Throttle;
pub use topics::{Catalog, DEFAULT_PARTITIONS, Topic, TopicError, ensure_topics};
