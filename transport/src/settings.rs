//! How every client connects to Kafka.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

/// The largest key and value, together, that we write. With headers and framing it fits a broker's
/// default `message.max.bytes`.
pub const MAX_RECORD_BYTES: usize = 1_000_000;

/// The source of every client's configuration.
#[derive(Clone, Debug)]
pub struct KafkaSettings {
    brokers: String,
}

impl KafkaSettings {
    /// `brokers` is a list of `HOST:PORT` with commas between.
    pub fn new(brokers: impl Into<String>) -> Self {
        Self { brokers: brokers.into() }
    }

    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    /// For a client of any kind.
    pub fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.brokers)
            .set("client.id", "sagastream")
            .set("enable.metrics.push", "false")
            .set("socket.nagle.disable", "true")
            .set("socket.keepalive.enable", "true")
            // A client learns of a frozen broker's successor only once a request to it has timed out.
            .set("socket.timeout.ms", "10000")
            .set("reconnect.backoff.max.ms", "1000")
            // What matters also comes as an error, to the caller or to the client's context.
            .set_log_level(RDKafkaLogLevel::Critical);
        config
    }

    /// For an idempotent producer that waits for all replicas, and partitions keys as Java's client does.
    pub fn producer(&self) -> ClientConfig {
        let mut config = self.client();
        config
            .set("enable.idempotence", "true")
            .set("acks", "all")
            .set("partitioner", "murmur2_random")
            .set("compression.type", "lz4")
            .set("message.max.bytes", (MAX_RECORD_BYTES + 40_000).to_string())
            // The default of 100 ms is paid whenever a transaction follows the last one closely.
            .set("retry.backoff.ms", "1");
        config
    }

    /// For a consumer that sees committed records only, commits nothing by itself, and starts at the
    /// beginning where its group has no offset.
    pub fn consumer(&self, group: &str) -> ClientConfig {
        let mut config = self.client();
        config
            .set("group.id", group)
            // Under the newer protocol a static member's restart is an error until its old session ends.
            .set("group.protocol", "classic")
            .set("partition.assignment.strategy", "cooperative-sticky")
            // The least that brokers allow by default. A dead member must cost less than a step's deadline.
            .set("session.timeout.ms", "6000")
            .set("heartbeat.interval.ms", "500")
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            // A newly assigned partition waits behind the fetch that is under way.
            .set("fetch.wait.max.ms", "100")
            .set("fetch.error.backoff.ms", "100")
            // The default stalls for a second whenever the local queue fills.
            .set("fetch.queue.backoff.ms", "5")
            .set("queued.max.messages.kbytes", "16384");
        config
    }
}
