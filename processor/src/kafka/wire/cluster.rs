//! One thread's connections, and how it finds the broker for each request.

use super::connection::{Call, Connection};
use super::routes::{Address, Leaders, Routes};
use super::setback::{Setback, accepted};
use crate::log::Doubt;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::StrBytes;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A broker that takes longer over a question is passed over for another, or asked again later.
const LOOK_UP_PATIENCE: Duration = Duration::from_secs(3);

/// A firewall may have dropped a connection that was idle for longer, without a word.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// With Kafka's numbers for them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Coordinator {
    Group = 0,
    Transaction = 1,
}

pub(crate) struct Cluster {
    pub routes: Routes,
    connections: BTreeMap<Address, Connection>,
    coordinators: BTreeMap<Coordinator, Address>,
    silences_seen: u64,
}

impl Cluster {
    pub(crate) fn new(routes: &Routes) -> Self {
        Self {
            routes: routes.clone(),
            connections: BTreeMap::new(),
            coordinators: BTreeMap::new(),
            silences_seen: routes.silences(),
        }
    }

    /// Drops what has gone stale since the last transaction.
    pub(crate) fn tidy(&mut self) {
        let silences = self.routes.silences();
        if std::mem::replace(&mut self.silences_seen, silences) != silences {
            self.connections.clear();
            self.coordinators.clear();
        }
        self.connections.retain(|_, connection| connection.idle_for() < MAX_IDLE && !connection.is_closed());
    }

    /// Forgets where things are. The broker that said so may be out of touch, so another is asked.
    pub(crate) fn forget_routes(&mut self) {
        self.coordinators.clear();
        self.routes.pass_over(&self.routes.informant());
    }

    /// Failing to connect is a passing setback, because nothing has been sent.
    pub(crate) fn connect(&mut self, broker: &Address) -> Result<(), Setback> {
        if !self.connections.contains_key(broker) {
            self.connections.insert(Arc::clone(broker), Connection::open(broker).map_err(Setback::Moved)?);
        }
        Ok(())
    }

    /// Uses the connection to a broker, and drops it if that fails.
    pub(crate) fn exchange<T>(
        &mut self,
        broker: &Address,
        work: impl FnOnce(&mut Connection) -> Result<T, Doubt>,
    ) -> Result<T, Setback> {
        self.connect(broker)?;
        work(self.connections.get_mut(broker).expect("it has just been connected")).map_err(|doubt| {
            self.connections.remove(broker);
            self.routes.note_silence(broker);
            Setback::Final(doubt)
        })
    }

    pub(crate) fn call<R: Call>(
        &mut self,
        broker: &Address,
        request: &R,
        deadline: Instant,
    ) -> Result<R::Response, Setback> {
        self.exchange(broker, |connection| {
            connection.send(request)?;
            connection.receive::<R>(deadline)
        })
    }

    /// Asks a question that changes nothing, and so may be asked again after a silence.
    pub(crate) fn ask<R: Call>(&mut self, broker: &Address, request: &R) -> Result<R::Response, Setback> {
        let answer = self.call(broker, request, Instant::now() + LOOK_UP_PATIENCE);
        answer.map_err(|setback| Setback::Moved(setback.into_doubt()))
    }

    fn look_up<R: Call>(&mut self, request: &R) -> Result<R::Response, Setback> {
        self.ask(&self.routes.informant(), request)
    }

    /// Those that are up.
    pub(crate) fn brokers(&mut self) -> Result<Vec<Address>, Setback> {
        let metadata = self.look_up(&MetadataRequest::default().with_topics(Some(Vec::new())))?;
        Ok(metadata.brokers.iter().map(|broker| address(&broker.host, broker.port)).collect())
    }

    pub(crate) fn coordinator(&mut self, kind: Coordinator, key: &StrBytes) -> Result<Address, Setback> {
        if !self.coordinators.contains_key(&kind) {
            let found = self.look_up(
                &FindCoordinatorRequest::default().with_key(key.clone()).with_key_type(kind as i8),
            )?;
            accepted(found.error_code, format_args!("the search for {key}'s coordinator"))?;
            self.coordinators.insert(kind, address(&found.host, found.port));
        }
        Ok(Arc::clone(&self.coordinators[&kind]))
    }

    pub(crate) fn leader(&mut self, topic: &str, partition: i32) -> Result<Address, Setback> {
        let leader = self.leaders(topic)?.get(partition as usize).cloned().flatten();
        leader.ok_or_else(|| Setback::Moved(Doubt(format!("partition {partition} of {topic} has no leader"))))
    }

    pub(crate) fn leaders(&mut self, topic: &str) -> Result<Leaders, Setback> {
        self.routes.leaders(topic).map_or_else(|| self.find_leaders(topic), Ok)
    }

    pub(crate) fn describe(&mut self, topics: &[impl AsRef<str>]) -> Result<MetadataResponse, Setback> {
        let asked =
            topics.iter().map(|it| MetadataRequestTopic::default().with_name(Some(topic_name(it.as_ref()))));
        self.look_up(
            &MetadataRequest::default()
                .with_topics(Some(asked.collect()))
                .with_allow_auto_topic_creation(false),
        )
    }

    pub(crate) fn find_leaders(&mut self, topic: &str) -> Result<Leaders, Setback> {
        let metadata = self.describe(&[topic])?;
        let brokers: BTreeMap<_, _> = metadata
            .brokers
            .iter()
            .map(|broker| (broker.node_id, address(&broker.host, broker.port)))
            .collect();
        let mut partitions = Vec::new();
        for found in metadata.topics {
            accepted(found.error_code, format_args!("the look-up of {topic}"))?;
            partitions = found.partitions;
        }
        if partitions.is_empty() {
            return Err(Setback::Moved(Doubt(format!("{topic} has no partitions yet"))));
        }
        partitions.sort_unstable_by_key(|partition| partition.partition_index);
        let leaders: Leaders =
            partitions.iter().map(|partition| brokers.get(&partition.leader_id).cloned()).collect();
        self.routes.learn(topic, Arc::clone(&leaders), brokers.values());
        Ok(leaders)
    }
}

pub(crate) fn topic_name(topic: &str) -> TopicName {
    StrBytes::from_string(topic.to_owned()).into()
}

fn address(host: &str, port: i32) -> Address {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }.into()
}
