//! How a topic is really set up, and whether its records outlive a broker.

use crate::KafkaSettings;
use std::collections::BTreeMap;

pub(crate) const SAFE_REPLICAS: usize = 3;
pub(crate) const SAFE_IN_SYNC: usize = 2;

/// A topic as Kafka describes it.
#[derive(Clone, Debug)]
pub struct TopicFacts {
    pub name: String,
    /// Of the partition that has fewest, in sync or not.
    pub replicas: usize,
    /// With those that come from the broker's defaults.
    pub configs: BTreeMap<String, String>,
}

impl TopicFacts {
    /// Unless the setting `key` is `sound`, says what it is, and gives the command that makes it `wanted`.
    pub fn fault(
        &self,
        kafka: &KafkaSettings,
        key: &str,
        wanted: impl std::fmt::Display,
        sound: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let (name, found) = (&self.name, self.configs.get(key).filter(|found| !sound(found))?);
        Some(format!(
            "{name} has {key}={found}. To mend it:\n    kafka-configs.sh --bootstrap-server {} --alter \
             --entity-type topics --entity-name {name} --add-config {key}={wanted}",
            kafka.brokers()
        ))
    }

    /// Each way in which one broker's failure can lose committed records, with its remedy. A cluster that is
    /// too small for three replicas is not held to them.
    pub fn replication_faults(&self, kafka: &KafkaSettings, due_replicas: usize) -> Vec<String> {
        let Self { name, replicas, .. } = self;
        let is_off = |found: &str| !found.eq_ignore_ascii_case("true");
        let mut faults = Vec::from_iter(self.fault(kafka, "unclean.leader.election.enable", false, is_off));
        if due_replicas < SAFE_REPLICAS {
            return faults;
        }
        if *replicas < SAFE_REPLICAS {
            faults.push(format!(
                "{name} has a replication factor of {replicas}. Give each partition {SAFE_REPLICAS} replicas \
                 with kafka-reassign-partitions.sh"
            ));
        }
        let is_enough = |found: &str| found.parse().is_ok_and(|count: usize| count >= SAFE_IN_SYNC);
        faults.extend(self.fault(kafka, "min.insync.replicas", SAFE_IN_SYNC, is_enough));
        faults
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(due_replicas: usize, replicas: usize, in_sync: &str, unclean: &str) -> String {
        let configs = [("min.insync.replicas", in_sync), ("unclean.leader.election.enable", unclean)];
        let configs = configs.map(|(key, value)| (key.into(), value.into())).into();
        let topic = TopicFacts { name: "t".into(), replicas, configs };
        topic.replication_faults(&KafkaSettings::new("b:1"), due_replicas).join("\n")
    }

    #[test]
    fn three_brokers_need_three_replicas_with_two_in_sync() {
        assert_eq!(faults(3, 3, "2", "false"), "");
        assert!(faults(3, 2, "2", "false").starts_with("t has a replication factor of 2."));
        assert!(faults(3, 3, "1", "false").ends_with("--entity-name t --add-config min.insync.replicas=2"));
    }

    #[test]
    fn a_smaller_cluster_needs_only_clean_elections() {
        assert_eq!(faults(1, 1, "1", "false") + &faults(2, 1, "1", "false"), "");
        assert!(faults(1, 1, "1", "true").ends_with("--add-config unclean.leader.election.enable=false"));
    }
}
