//! Creating the topics that are missing.

use crate::{KafkaSettings, Quiet};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The partitions of a topic that we create, unless it must match another.
pub const DEFAULT_PARTITIONS: u32 = 12;

/// For reaching the cluster at all, and then for a busy one to make topics.
const PATIENCE: Duration = Duration::from_secs(15);
const CREATE_PATIENCE: Duration = Duration::from_secs(60);

/// A topic, as it is created if it is missing.
#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    pub partitions: u32,
    pub configs: &'static [(&'static str, &'static str)],
}

impl Topic {
    /// With the default partitions and the broker's own settings.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), partitions: DEFAULT_PARTITIONS, configs: &[] }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TopicError {
    #[error("cannot reach Kafka at {brokers}: check --brokers, and that the brokers are up")]
    Unreachable { brokers: String, source: KafkaError },
    #[error("Kafka refused to create the topic {topic}: {code}")]
    Refused { topic: String, code: RDKafkaErrorCode },
    #[error("the topic {0} has a partition without a leader: check the brokers")]
    Leaderless(String),
}

/// Creates those of `topics` that are missing, and returns how many partitions each really has, once
/// every partition has a leader. A cluster of three brokers or more gets three replicas, two of them
/// in sync. Several processes may do this at once.
pub async fn ensure_topics(kafka: &KafkaSettings, topics: &[Topic]) -> Result<Vec<u32>, TopicError> {
    let unreachable = |source| TopicError::Unreachable { brokers: kafka.brokers().to_owned(), source };
    let admin: Arc<AdminClient<Quiet>> =
        Arc::new(kafka.client().create_with_context(Quiet).map_err(unreachable)?);
    let mut cluster = describe(&admin).await.map_err(unreachable)?;

    let replicas = cluster.brokers().len().clamp(1, 3) as i32;
    let in_sync = if replicas == 3 { "2" } else { "1" };
    let missing: Vec<NewTopic> = topics
        .iter()
        .filter(|topic| cluster.topics().iter().all(|known| known.name() != topic.name))
        .map(|topic| {
            let new =
                NewTopic::new(&topic.name, topic.partitions.cast_signed(), TopicReplication::Fixed(replicas));
            topic
                .configs
                .iter()
                .fold(new.set("min.insync.replicas", in_sync), |new, (key, value)| new.set(key, value))
        })
        .collect();
    if !missing.is_empty() {
        let options = AdminOptions::new().request_timeout(Some(CREATE_PATIENCE));
        for result in admin.create_topics(&missing, &options).await.map_err(unreachable)? {
            match result {
                Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err((topic, code)) => return Err(TopicError::Refused { topic, code }),
            }
        }
    }

    let started = Instant::now();
    loop {
        match topics.iter().map(|topic| led_partitions(&cluster, &topic.name).ok_or(&topic.name)).collect() {
            Ok(counts) => return Ok(counts),
            Err(name) if started.elapsed() > CREATE_PATIENCE => {
                return Err(TopicError::Leaderless(name.clone()));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        cluster = describe(&admin).await.map_err(unreachable)?;
    }
}

/// Lists all topics, because asking for one by name can create it with the broker's defaults.
async fn describe(admin: &Arc<AdminClient<Quiet>>) -> Result<Metadata, KafkaError> {
    let admin = Arc::clone(admin);
    tokio::task::spawn_blocking(move || admin.inner().fetch_metadata(None, PATIENCE))
        .await
        .unwrap_or(Err(KafkaError::Canceled))
}

fn led_partitions(cluster: &Metadata, name: &str) -> Option<u32> {
    let partitions = cluster.topics().iter().find(|topic| topic.name() == name)?.partitions();
    let led = !partitions.is_empty() && partitions.iter().all(|partition| partition.leader() >= 0);
    led.then_some(partitions.len() as u32)
}
