//! An application's own topics, and which task a key belongs to.

use crate::Error;
use crate::changelog::TOPIC_CONFIGS;
use sagastream_proto::{partition_for, topics};
use sagastream_transport::{KafkaSettings, Topic, ensure_topics};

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
}

impl Layout {
    /// Creates the topics that hold state, if they are missing.
    pub(crate) async fn ensure(kafka: &KafkaSettings, app: &str) -> Result<Self, Error> {
        let (changelog, definitions) = (topics::changelog(app), topics::definitions(app));
        let compacted = |name| Topic { configs: TOPIC_CONFIGS, ..Topic::new(name) };
        let counts = ensure_topics(
            kafka,
            &[compacted(&changelog), Topic { partitions: 1, ..compacted(&definitions) }],
        )
        .await?;
        Ok(Self::of(app, counts[0]))
    }

    pub(crate) fn of(app: &str, tasks: u32) -> Self {
        Self {
            app: app.to_owned(),
            tasks,
            changelog: topics::changelog(app),
            definitions: topics::definitions(app),
            forwarded: topics::forwarded(app),
            dead_letters: topics::dead_letters(app),
        }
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
