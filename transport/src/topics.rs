//! Finding the topics that exist, and creating those that are missing.

use crate::replication::{SAFE_IN_SYNC, SAFE_REPLICAS};
use crate::{ClosedAside, KafkaSettings, Quiet, TopicFacts};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::{Metadata, MetadataPartition, MetadataTopic};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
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

/// A missing topic with the replication that suits its cluster. It displays as the options of `kafka-topics`.
struct Order<'a> {
    topic: &'a Topic,
    replicas: usize,
}

impl Order<'_> {
    fn configs(&self) -> impl Iterator<Item = (&str, String)> {
        let in_sync = if self.replicas == SAFE_REPLICAS { SAFE_IN_SYNC } else { 1 };
        let own = self.topic.configs.iter().map(|&(key, value)| (key, value.to_owned()));
        own.chain([
            ("min.insync.replicas", in_sync.to_string()),
            ("unclean.leader.election.enable", false.to_string()),
        ])
    }
}

impl fmt::Display for Order<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Topic { name, partitions, .. } = self.topic;
        write!(f, "--topic {name} --partitions {partitions} --replication-factor {}", self.replicas)?;
        self.configs().try_for_each(|(key, value)| write!(f, " --config {key}={value}"))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TopicError {
    #[error("cannot reach Kafka at {brokers}: check --brokers, and that the brokers are up")]
    Unreachable { brokers: String, source: KafkaError },
    #[error("Kafka refused to create the topic {topic}: {code}")]
    Refused { topic: String, code: RDKafkaErrorCode },
    #[error("the topic {topic} needs {replicas} replicas, and fewer brokers are up: check the brokers")]
    TooFewBrokers { topic: String, replicas: usize },
    #[error("the topic {0} has a partition without a leader: check the brokers")]
    Leaderless(String),
    #[error("Kafka does not show the settings of the topic {0}: if this lasts, allow DescribeConfigs on it")]
    Undescribed(String),
    /// With the command that creates each.
    #[error("topics are missing, and --no-create-topics is set. To create them:\n  {}", .0.join("\n  "))]
    Missing(Vec<String>),
}

impl TopicError {
    /// Whether it may only mean that brokers are away for now.
    pub fn is_passing(&self) -> bool {
        !matches!(self, Self::Refused { .. } | Self::Missing(_))
    }
}

/// Creates those of `topics` that are missing, and returns how many partitions each really has, once
/// every partition has a leader. A cluster of three brokers or more gets three replicas, two of them
/// in sync, even while a broker is down. Several processes may do this at once.
pub async fn ensure_topics(kafka: &KafkaSettings, topics: &[Topic]) -> Result<Vec<u32>, TopicError> {
    let mut catalog = Catalog::fetch(kafka).await?;
    catalog.create_missing(topics).await?;
    catalog.wait_for_leaders(topics).await
}

type Admin = Arc<ClosedAside<AdminClient<Quiet>>>;

/// A cluster's brokers and topics, as they were last seen.
pub struct Catalog {
    kafka: KafkaSettings,
    admin: Admin,
    cluster: Metadata,
}

impl Catalog {
    pub async fn fetch(kafka: &KafkaSettings) -> Result<Self, TopicError> {
        let admin = kafka.client().create_with_context(Quiet).map_err(unreachable(kafka))?;
        let admin = Arc::new(ClosedAside::new(admin));
        let cluster = list(&admin).await.map_err(unreachable(kafka))?;
        Ok(Self { kafka: kafka.clone(), admin, cluster })
    }

    /// Empty if the brokers give none.
    pub fn cluster_id(&self) -> String {
        // It came with the list of topics, so this asks nothing.
        self.admin.inner().fetch_cluster_id(Duration::ZERO).unwrap_or_default()
    }

    /// `None` if the topic is missing.
    pub fn partitions(&self, name: &str) -> Option<u32> {
        Some(self.partitions_of(name).len() as u32).filter(|&count| count > 0)
    }

    fn partitions_of(&self, name: &str) -> &[MetadataPartition] {
        self.cluster.topics().iter().find(|topic| topic.name() == name).map_or(&[], MetadataTopic::partitions)
    }

    /// How many replicas a topic should have: one on each broker, up to three. Kafka lists only the brokers
    /// that are up. The others show in the replicas of any topic, or else in what Kafka wants for its own.
    pub async fn due_replicas(&self) -> Result<usize, TopicError> {
        let partitions = self.cluster.topics().iter().flat_map(MetadataTopic::partitions);
        let mut brokers: BTreeSet<i32> = partitions.flat_map(MetadataPartition::replicas).copied().collect();
        brokers.extend(self.cluster.brokers().iter().map(|broker| broker.id()));
        let mut count = brokers.len();
        if let Some(broker) = self.informant().filter(|_| count < SAFE_REPLICAS) {
            let configs = self.configs(&[ResourceSpecifier::Broker(broker)]).await?;
            let own = configs.iter().find_map(|of| of.get("offsets.topic.replication.factor")?.parse().ok());
            count = count.max(own.unwrap_or_default());
        }
        Ok(count.clamp(1, SAFE_REPLICAS))
    }

    async fn orders<'a>(&self, topics: &'a [Topic]) -> Result<Vec<Order<'a>>, TopicError> {
        let mut seen = BTreeSet::new();
        let is_missing =
            |topic: &&'a Topic| self.partitions(&topic.name).is_none() && seen.insert(&topic.name);
        let missing: Vec<&Topic> = topics.iter().filter(is_missing).collect();
        if missing.is_empty() {
            return Ok(Vec::new());
        }
        let replicas = self.due_replicas().await?;
        Ok(missing.into_iter().map(|topic| Order { topic, replicas }).collect())
    }

    /// Fails with [`TopicError::Missing`] unless all of `topics` exist.
    pub async fn require(&self, topics: &[Topic]) -> Result<(), TopicError> {
        let brokers = self.kafka.brokers();
        let command = |order| format!("kafka-topics.sh --bootstrap-server {brokers} --create {order}");
        let commands: Vec<String> = self.orders(topics).await?.into_iter().map(command).collect();
        if commands.is_empty() { Ok(()) } else { Err(TopicError::Missing(commands)) }
    }

    pub async fn create_missing(&self, topics: &[Topic]) -> Result<(), TopicError> {
        let orders = self.orders(topics).await?;
        let Some(&Order { replicas, .. }) = orders.first() else { return Ok(()) };
        let configs: Vec<Vec<_>> = orders.iter().map(|order| order.configs().collect()).collect();
        let new: Vec<NewTopic> = (orders.iter().zip(&configs))
            .map(|(Order { topic, .. }, configs)| {
                let replication = TopicReplication::Fixed(replicas as i32);
                let new = NewTopic::new(&topic.name, topic.partitions.cast_signed(), replication);
                configs.iter().fold(new, |new, (key, value)| new.set(key, value))
            })
            .collect();
        let options = self.options(CREATE_PATIENCE);
        for result in self.admin.create_topics(&new, &options).await.map_err(unreachable(&self.kafka))? {
            match result {
                Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err((topic, RDKafkaErrorCode::InvalidReplicationFactor)) => {
                    return Err(TopicError::TooFewBrokers { topic, replicas });
                }
                Err((_, code @ (RDKafkaErrorCode::RequestTimedOut | RDKafkaErrorCode::NotController))) => {
                    return Err(unreachable(&self.kafka)(KafkaError::AdminOp(code)));
                }
                Err((topic, code)) => return Err(TopicError::Refused { topic, code }),
            }
        }
        Ok(())
    }

    /// Returns how many partitions each topic has, once every partition has a leader.
    pub async fn wait_for_leaders(&mut self, topics: &[Topic]) -> Result<Vec<u32>, TopicError> {
        let started = Instant::now();
        loop {
            let is_led = |name| self.partitions_of(name).iter().all(|partition| partition.leader() >= 0);
            let names = topics.iter().map(|topic| topic.name.as_str());
            match names.map(|name| self.partitions(name).filter(|_| is_led(name)).ok_or(name)).collect() {
                Ok(counts) => return Ok(counts),
                Err(name) if started.elapsed() > CREATE_PATIENCE => {
                    return Err(TopicError::Leaderless(name.to_owned()));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
            self.cluster = list(&self.admin).await.map_err(unreachable(&self.kafka))?;
        }
    }

    /// How topics that exist are really set up, in one request.
    pub async fn inspect(&self, names: &BTreeSet<&str>) -> Result<Vec<TopicFacts>, TopicError> {
        let resources: Vec<_> = names.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
        let facts = |(&name, configs): (&&str, BTreeMap<_, _>)| {
            let replicas = self.partitions_of(name).iter().map(|partition| partition.replicas().len()).min();
            match replicas {
                Some(replicas) if !configs.is_empty() => {
                    Ok(TopicFacts { name: name.into(), replicas, configs })
                }
                _ => Err(TopicError::Undescribed(name.into())),
            }
        };
        names.iter().zip(self.configs(&resources).await?).map(facts).collect()
    }

    /// In the order asked. A resource that Kafka does not show has none.
    async fn configs(
        &self,
        resources: &[ResourceSpecifier<'_>],
    ) -> Result<Vec<BTreeMap<String, String>>, TopicError> {
        let described = self.admin.describe_configs(resources, &self.options(PATIENCE)).await;
        let described = described.map_err(unreachable(&self.kafka))?.into_iter().map(|resource| {
            let entries = resource.into_iter().flat_map(|resource| resource.entries);
            entries.filter_map(|entry| Some((entry.name, entry.value?))).collect()
        });
        Ok(described.collect())
    }

    /// Requests go to the broker that has just answered, because one that has died stays listed for a while.
    fn options(&self, patience: Duration) -> AdminOptions {
        AdminOptions::new().request_timeout(Some(patience)).broker_id(self.informant())
    }

    /// The broker that listed the topics, or any if it was reached by another name than it goes by.
    fn informant(&self) -> Option<i32> {
        let (brokers, name) = (self.cluster.brokers(), self.cluster.orig_broker_name());
        let answered = brokers.iter().find(|it| name.contains(&format!("{}:{}/", it.host(), it.port())));
        answered.or(brokers.first()).map(|broker| broker.id())
    }
}

fn unreachable(kafka: &KafkaSettings) -> impl Fn(KafkaError) -> TopicError {
    |source| TopicError::Unreachable { brokers: kafka.brokers().to_owned(), source }
}

/// Lists all topics, because asking for one by name can create it with the broker's defaults.
async fn list(admin: &Admin) -> Result<Metadata, KafkaError> {
    let admin = Arc::clone(admin);
    tokio::task::spawn_blocking(move || admin.inner().fetch_metadata(None, PATIENCE))
        .await
        .unwrap_or(Err(KafkaError::Canceled))
}
