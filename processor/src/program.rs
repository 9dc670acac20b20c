//! The machine that an instance runs: its own definitions, and every version that the application has
//! stored. A state is then understood by whichever instance its task moves to.

use crate::kafka::definitions;
use crate::layout::Layout;
use crate::{Error, Machine};
use sagastream_transport::{KafkaSettings, Topic, ensure_topics};

pub(crate) struct Program<M> {
    pub machine: M,
    pub layout: Layout,
    /// How much of the definitions' topic it knows.
    pub definitions_end: i64,
    /// With their partition counts. `forwarded` is the first.
    inputs: Vec<(String, u32)>,
    outputs: Vec<String>,
}

impl<M: Machine> Program<M> {
    /// Stores those of `own`'s definitions that are new, reads the others, and creates the topics that
    /// any of them lacks. Blocks.
    pub(crate) fn load(kafka: &KafkaSettings, layout: Layout, own: &M) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let (stored, definitions_end) =
            runtime.block_on(definitions::exchange(kafka, &layout.definitions, own.definitions()))?;
        let machine = own.with_stored(&stored).map_err(Error::Definition)?;

        let inputs = [vec![layout.forwarded.clone()], machine.input_topics()].concat();
        let outputs = [vec![layout.dead_letters.clone()], machine.output_topics()].concat();
        let wanted: Vec<Topic> = inputs
            .iter()
            .chain(&outputs)
            .map(|name| Topic { partitions: layout.tasks, ..Topic::new(name) })
            .collect();
        let counts = runtime.block_on(ensure_topics(kafka, &wanted))?;
        if counts[0] != layout.tasks {
            let Layout { changelog, tasks, forwarded, .. } = layout;
            return Err(Error::PartitionsDiffer { changelog, tasks, forwarded, found: counts[0] });
        }
        Ok(Self {
            machine,
            layout,
            definitions_end,
            inputs: inputs.into_iter().zip(counts).collect(),
            outputs,
        })
    }
}

impl<M> Program<M> {
    /// The partitions that a task reads, its own of `forwarded` first. A topic with more partitions
    /// than there are tasks is dealt round.
    pub(crate) fn inputs_of(&self, task: u32) -> impl Iterator<Item = (&str, i32)> {
        self.inputs.iter().flat_map(move |(topic, partitions)| {
            (task..*partitions)
                .step_by(self.layout.tasks as usize)
                .map(|partition| (topic.as_str(), partition.cast_signed()))
        })
    }

    pub(crate) fn reads_the_same_as(&self, other: &Self) -> bool {
        self.inputs == other.inputs
    }

    /// Every topic that a transaction may write.
    pub(crate) fn written(&self) -> impl Iterator<Item = &str> {
        [&self.layout.changelog, &self.layout.forwarded].into_iter().chain(&self.outputs).map(String::as_str)
    }
}
