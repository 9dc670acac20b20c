//! An application's own topics, and which task a key belongs to.

use crate::changelog::{TOPIC_CONFIGS, retention_faults};
use crate::{Error, Machine, Settings};
use sagastream_proto::{partition_for, topics};
use sagastream_transport::{Catalog, DEFAULT_PARTITIONS, Topic};

#[derive(Clone)]
pub(crate) struct Layout {
    pub app: String,
    /// One for each partition of the changelog.
    pub tasks: u32,
    pub changelog: String,
    pub definitions: String,
    /// Has one partition for each task, so the group shares out tasks by sharing out this topic.
    pub forwarded: String,
    pub dead_letters: String,
    pub handled: String,
}

impl Layout {
    /// With the tasks that the application was first started with. A new one has a task for each partition
    /// of a topic that has been made for it.
    pub(crate) fn find(catalog: &Catalog, app: &str, stored_tasks: Option<u32>) -> Self {
        let made = [topics::changelog(app), topics::forwarded(app)];
        let tasks = stored_tasks.or_else(|| made.iter().find_map(|topic| catalog.partitions(topic)));
        Self::of(app, tasks.unwrap_or(DEFAULT_PARTITIONS))
    }

    pub(crate) fn of(app: &str, tasks: u32) -> Self {
        Self {
            app: app.to_owned(),
            tasks,
            changelog: topics::changelog(app),
            definitions: topics::definitions(app),
            forwarded: topics::forwarded(app),
            dead_letters: topics::dead_letters(app),
            handled: topics::handled(app),
        }
    }

    /// The topics that a machine's tasks read, `forwarded` first.
    pub(crate) fn inputs(&self, machine: &impl Machine) -> Vec<String> {
        [vec![self.forwarded.clone()], machine.input_topics()].concat()
    }

    /// Every topic that the application uses, as it is created if it is missing.
    pub(crate) fn topics(&self, machine: &impl Machine) -> Vec<Topic> {
        let compacted =
            |name: &str, partitions| Topic { name: name.into(), partitions, configs: TOPIC_CONFIGS };
        let plain = |name: String| Topic {
            partitions: if machine.is_quiet(&name) { 1 } else { self.tasks },
            ..Topic::new(name)
        };
        let others =
            [self.inputs(machine), vec![self.dead_letters.clone()], machine.output_topics()].concat();
        let state = [
            compacted(&self.changelog, self.tasks),
            compacted(&self.definitions, 1),
            compacted(&self.handled, 1),
        ];
        state.into_iter().chain(others.into_iter().map(plain)).collect()
    }

    /// Fails if one of `topics`, which all exist, is set up in a way that can lose what it is given.
    pub(crate) async fn check_safety(
        &self,
        catalog: &Catalog,
        settings: &Settings,
        topics: &[Topic],
    ) -> Result<(), Error> {
        let kafka = &settings.kafka;
        let names = topics.iter().map(|topic| topic.name.as_str()).collect();
        let (found, due_replicas) = tokio::try_join!(catalog.inspect(&names), catalog.due_replicas())?;
        let state = found
            .iter()
            .filter(|topic| [&self.changelog, &self.definitions, &self.handled].contains(&&topic.name));
        let faults: Vec<_> = state.flat_map(|topic| retention_faults(kafka, topic)).collect();
        if !faults.is_empty() {
            return Err(Error::UnsafeRetention(faults));
        }
        let faults: Vec<_> =
            found.iter().flat_map(|topic| topic.replication_faults(kafka, due_replicas)).collect();
        if faults.is_empty() || settings.accept_unsafe_replication {
            return Ok(());
        }
        Err(Error::UnsafeReplication(faults))
    }

    /// Fails unless a topic that has a partition for each task still does.
    pub(crate) fn check_partitions(&self, topic: &str, found: u32) -> Result<(), Error> {
        if found == self.tasks {
            return Ok(());
        }
        Err(Error::PartitionsDiffer { topic: topic.to_owned(), tasks: self.tasks, found })
    }

    /// The task that holds a key's state.
    pub(crate) fn task_of(&self, key: &str) -> u32 {
        partition_for(key.as_bytes(), self.tasks)
    }
}
