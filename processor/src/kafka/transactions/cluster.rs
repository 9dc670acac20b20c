//! Which broker serves what, and the connections to them.

use super::Doubt;
use super::connection::{Call, Connection};
use super::setback::{Setback, accepted};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use sagastream_transport::KafkaSettings;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A topic that gains partitions is written to in all of them after this long.
const MAX_ROUTE_AGE: Duration = Duration::from_secs(30);

/// A broker that takes longer to say where things are is passed over for another.
const LOOK_UP_PATIENCE: Duration = Duration::from_secs(2);

/// A broker's `HOST:PORT`.
pub(super) type Address = Arc<str>;

/// With Kafka's numbers for them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Coordinator {
    Group = 0,
    Transaction = 1,
}

pub(super) struct Cluster {
    /// Whom to ask where things are: the configured brokers, and those that they have named.
    informants: Vec<Address>,
    connections: BTreeMap<Address, Connection>,
    coordinators: BTreeMap<Coordinator, Address>,
    /// For each partition of a topic, its leader if it has one.
    leaders: BTreeMap<String, Vec<Option<Address>>>,
    routed_at: Instant,
}

impl Cluster {
    pub(super) fn new(kafka: &KafkaSettings) -> Self {
        Self {
            informants: kafka.brokers().split(',').map(|address| address.trim().into()).collect(),
            connections: BTreeMap::new(),
            coordinators: BTreeMap::new(),
            leaders: BTreeMap::new(),
            routed_at: Instant::now(),
        }
    }

    /// Drops what has gone stale since the last transaction.
    pub(super) fn tidy(&mut self) {
        let count = self.connections.len();
        self.connections.retain(|_, connection| !connection.is_closed());
        if self.connections.len() < count || self.routed_at.elapsed() > MAX_ROUTE_AGE {
            self.forget_routes();
        }
    }

    pub(super) fn forget_routes(&mut self) {
        self.coordinators.clear();
        self.leaders.clear();
        self.routed_at = Instant::now();
    }

    /// Failing to connect is a passing setback, because nothing has been sent.
    pub(super) fn connection(&mut self, broker: &Address) -> Result<&mut Connection, Setback> {
        Ok(match self.connections.entry(Arc::clone(broker)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Connection::open(broker).map_err(Setback::Moved)?),
        })
    }

    pub(super) fn call<R: Call>(
        &mut self,
        broker: &Address,
        request: &R,
        deadline: Instant,
    ) -> Result<R::Response, Setback> {
        let connection = self.connection(broker)?;
        let answer = connection.send(request).and_then(|()| connection.receive::<R>(deadline));
        if answer.is_err() {
            self.connections.remove(broker);
        }
        Ok(answer?)
    }

    /// Asks a question that changes nothing. A broker that fails to answer is asked last from then on.
    fn look_up<R: Call>(&mut self, request: &R) -> Result<R::Response, Setback> {
        let informant = Arc::clone(&self.informants[0]);
        self.call(&informant, request, Instant::now() + LOOK_UP_PATIENCE).map_err(|setback| {
            self.informants.rotate_left(1);
            Setback::Moved(setback.into_doubt())
        })
    }

    pub(super) fn coordinator(&mut self, kind: Coordinator, key: &StrBytes) -> Result<Address, Setback> {
        if !self.coordinators.contains_key(&kind) {
            let found = self.look_up(
                &FindCoordinatorRequest::default().with_key(key.clone()).with_key_type(kind as i8),
            )?;
            accepted(found.error_code, format_args!("the search for {key}'s coordinator"))?;
            self.coordinators.insert(kind, address(&found.host, found.port));
        }
        Ok(Arc::clone(&self.coordinators[&kind]))
    }

    pub(super) fn leader(&mut self, topic: &str, partition: i32) -> Result<Address, Setback> {
        let leader = self.leaders(topic)?.get(partition as usize).cloned().flatten();
        leader.ok_or_else(|| Setback::Moved(Doubt(format!("partition {partition} of {topic} has no leader"))))
    }

    pub(super) fn leaders(&mut self, topic: &str) -> Result<&[Option<Address>], Setback> {
        if !self.leaders.contains_key(topic) {
            let leaders = self.find_leaders(topic)?;
            self.leaders.insert(topic.to_owned(), leaders);
        }
        Ok(&self.leaders[topic])
    }

    fn find_leaders(&mut self, topic: &str) -> Result<Vec<Option<Address>>, Setback> {
        let asked = MetadataRequestTopic::default().with_name(Some(topic_name(topic)));
        let request =
            MetadataRequest::default().with_topics(Some(vec![asked])).with_allow_auto_topic_creation(false);
        let metadata = self.look_up(&request)?;
        let brokers: BTreeMap<_, _> = metadata
            .brokers
            .iter()
            .map(|broker| (broker.node_id, address(&broker.host, broker.port)))
            .collect();
        for broker in brokers.values() {
            if !self.informants.contains(broker) {
                self.informants.push(Arc::clone(broker));
            }
        }
        let mut partitions = Vec::new();
        for found in metadata.topics {
            accepted(found.error_code, format_args!("the look-up of {topic}"))?;
            partitions = found.partitions;
        }
        if partitions.is_empty() {
            return Err(Setback::Moved(Doubt(format!("{topic} has no partitions yet"))));
        }
        partitions.sort_unstable_by_key(|partition| partition.partition_index);
        Ok(partitions.iter().map(|partition| brokers.get(&partition.leader_id).cloned()).collect())
    }
}

pub(super) fn topic_name(topic: &str) -> TopicName {
    StrBytes::from_string(topic.to_owned()).into()
}

fn address(host: &str, port: i32) -> Address {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into()
}
