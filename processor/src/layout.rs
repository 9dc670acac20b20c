//! An application's topics, and which of their partitions belong to which task.

use crate::changelog::TOPIC_CONFIGS;
use crate::{Error, Machine};
use sagastream_proto::{partition_for, topics};
use sagastream_transport::{KafkaSettings, Topic, ensure_topics};

pub(crate) struct Layout {
    pub app: String,
    /// One for each partition of the changelog.
    pub tasks: u32,
    pub changelog: String,
    /// Has one partition for each task, so the group shares out tasks by sharing out this topic.
    pub forwarded: String,
    pub dead_letters: String,
    /// With their partition counts. `forwarded` is the first.
    inputs: Vec<(String, u32)>,
    outputs: Vec<String>,
}

impl Layout {
    /// Creates the topics that are missing.
    pub(crate) async fn ensure(
        kafka: &KafkaSettings,
        app: &str,
        machine: &impl Machine,
    ) -> Result<Self, Error> {
        let (changelog, forwarded) = (topics::changelog(app), topics::forwarded(app));
        let tasks =
            ensure_topics(kafka, &[Topic { configs: TOPIC_CONFIGS, ..Topic::new(&changelog) }]).await?[0];

        let dead_letters = topics::dead_letters(app);
        let inputs = [vec![forwarded.clone()], machine.input_topics()].concat();
        let outputs = [vec![dead_letters.clone()], machine.output_topics()].concat();
        let wanted: Vec<Topic> = inputs
            .iter()
            .chain(&outputs)
            .map(|name| Topic { partitions: tasks, ..Topic::new(name) })
            .collect();
        let counts = ensure_topics(kafka, &wanted).await?;
        if counts[0] != tasks {
            return Err(Error::PartitionsDiffer { changelog, tasks, forwarded, found: counts[0] });
        }
        let inputs = inputs.into_iter().zip(counts).collect();
        Ok(Self { app: app.to_owned(), tasks, changelog, forwarded, dead_letters, inputs, outputs })
    }

    /// The task that holds a key's state.
    pub(crate) fn task_of(&self, key: &str) -> u32 {
        partition_for(key.as_bytes(), self.tasks)
    }

    /// The partitions that a task reads, its own of `forwarded` first. A topic with more partitions
    /// than there are tasks is dealt round.
    pub(crate) fn inputs_of(&self, task: u32) -> impl Iterator<Item = (&str, i32)> {
        self.inputs.iter().flat_map(move |(topic, partitions)| {
            (task..*partitions)
                .step_by(self.tasks as usize)
                .map(|partition| (topic.as_str(), partition.cast_signed()))
        })
    }

    /// Every topic that a transaction may write.
    pub(crate) fn written(&self) -> impl Iterator<Item = &str> {
        [&self.changelog, &self.forwarded].into_iter().chain(&self.outputs).map(String::as_str)
    }
}
