//! Exactly once, as a reader of committed records sees it.

use crate::checks::finding;
use crate::cluster::Cluster;
use anyhow::Result;
use sagastream_auditor::Accepted;
use sagastream_proto::{Encoding, Envelope, kinds, topics};
use std::collections::{HashMap, HashSet};

const PARTICIPANTS: [&str; 2] = ["inventory", "payment"];
const OUTCOMES: &str = "order.events";

/// Finds dead letters, messages that were committed twice, and orders without exactly one outcome.
pub(crate) fn check(cluster: &Cluster, app: &str, accepted: &[Accepted]) -> Result<Vec<String>> {
    let (mut ids, mut repeats, mut outcomes) = (HashSet::new(), Vec::new(), HashMap::<String, usize>::new());
    for topic in PARTICIPANTS.map(topics::commands).into_iter().chain([OUTCOMES.into()]) {
        cluster.read(&topic, |value| {
            let Envelope { message_id, saga_id, kind, .. } = Envelope::decode(Encoding::Json, value)?;
            if !ids.insert((topic.clone(), message_id.to_string())) {
                repeats.push(format!("{kind} {message_id} of {saga_id}"));
            }
            if topic == OUTCOMES && kind != kinds::CANCEL_REFUSED {
                *outcomes.entry(saga_id.into()).or_default() += 1;
            }
            Ok(())
        })?;
    }
    let mut miscounted = Vec::new();
    for Accepted { saga_id, .. } in accepted {
        match outcomes.remove(saga_id).unwrap_or(0) {
            1 => {}
            count => miscounted.push(format!("{saga_id}, which has {count}")),
        }
    }
    let mut dead = Vec::new();
    for topic in PARTICIPANTS.into_iter().chain(["orders", app]).map(topics::dead_letters) {
        cluster.read(&topic, |value| {
            dead.push(format!("this in {topic}: {}", String::from_utf8_lossy(value)));
            Ok(())
        })?;
    }
    println!(
        "{} messages were committed, {} of them again. {} dead letters.",
        ids.len(),
        repeats.len(),
        dead.len()
    );
    let findings = [
        finding("messages were committed twice", &repeats),
        finding("orders have not exactly one outcome", &miscounted),
        finding("outcomes are for no accepted order", &Vec::from_iter(outcomes.into_keys())),
        finding("dead letters were written", &dead),
    ];
    Ok(findings.into_iter().flatten().collect())
}
