//! What an instance's threads have learnt about the cluster, and share.

use parking_lot::Mutex;
use sagastream_transport::KafkaSettings;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A topic that gains partitions is written to in all of them after this long.
const MAX_AGE: Duration = Duration::from_secs(30);

/// Well within a broker's default limit.
const FIRST_BATCH_LIMIT_BYTES: usize = 512 << 10;

/// A broker's `HOST:PORT`.
pub(crate) type Address = Arc<str>;

/// For each partition of a topic, its leader if it has one.
pub(crate) type Leaders = Arc<[Option<Address>]>;

#[derive(Clone)]
pub(crate) struct Routes(Arc<Mutex<Known>>);

struct Known {
    /// Whom to ask where things are, best first: the configured brokers, and those that they have named.
    informants: VecDeque<Address>,
    leaders: BTreeMap<String, (Leaders, Instant)>,
    silences: u64,
    batch_limit_bytes: usize,
}

impl Routes {
    pub(crate) fn new(kafka: &KafkaSettings) -> Self {
        Self(Arc::new(Mutex::new(Known {
            informants: kafka.brokers().split(',').map(address_of).collect(),
            leaders: BTreeMap::new(),
            silences: 0,
            batch_limit_bytes: FIRST_BATCH_LIMIT_BYTES,
        })))
    }

    pub(crate) fn informant(&self) -> Address {
        Arc::clone(&self.0.lock().informants[0])
    }

    /// Forgets the leaders, and has `broker` asked last from now on.
    pub(crate) fn pass_over(&self, broker: &Address) {
        let mut known = self.0.lock();
        known.leaders.clear();
        if let Some(index) = known.informants.iter().position(|informant| informant == broker) {
            known.informants.remove(index);
            known.informants.push_back(Arc::clone(broker));
        }
    }

    pub(crate) fn leaders(&self, topic: &str) -> Option<Leaders> {
        let known = self.0.lock();
        known
            .leaders
            .get(topic)
            .filter(|(_, at)| at.elapsed() < MAX_AGE)
            .map(|(leaders, _)| Arc::clone(leaders))
    }

    pub(crate) fn learn<'a>(
        &self,
        topic: &str,
        leaders: Leaders,
        brokers: impl Iterator<Item = &'a Address>,
    ) {
        let mut known = self.0.lock();
        known.leaders.insert(topic.to_owned(), (leaders, Instant::now()));
        for broker in brokers {
            if !known.informants.contains(broker) {
                known.informants.push_back(Arc::clone(broker));
            }
        }
    }

    /// Notes that a broker has not answered, so that no other producer waits for it on an old connection.
    pub(crate) fn note_silence(&self, broker: &Address) {
        self.pass_over(broker);
        self.0.lock().silences += 1;
    }

    pub(crate) fn silences(&self) -> u64 {
        self.0.lock().silences
    }

    /// A batch grows no further than this. A larger record goes alone.
    pub(crate) fn batch_limit_bytes(&self) -> usize {
        self.0.lock().batch_limit_bytes
    }

    /// Notes that a topic takes no batch of this size.
    pub(crate) fn note_too_large(&self, len_bytes: usize) {
        let mut known = self.0.lock();
        known.batch_limit_bytes = known.batch_limit_bytes.min(len_bytes / 2);
    }
}

/// As librdkafka reads an entry of the list: it may have a scheme, and need not have a port.
fn address_of(entry: &str) -> Address {
    let address = entry.trim().rsplit("://").next().unwrap_or_default().trim_end_matches('/');
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if has_port { address.into() } else { format!("{address}:9092").into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_may_be_named_with_a_scheme_or_without_a_port() {
        let routes = Routes::new(&KafkaSettings::new("a:1, b,PLAINTEXT://c:3/,[::1]"));
        assert_eq!(routes.0.lock().informants, ["a:1", "b:9092", "c:3", "[::1]:9092"].map(Address::from));
    }
}
