//! The machine that an instance runs: its own definitions, and every version that the application has
//! stored. A state is then understood by whichever instance its task moves to.

use crate::kafka::definitions;
use crate::layout::Layout;
use crate::{Error, Machine, Settings};
use sagastream_transport::{KafkaSettings, Topic, ensure_topics};

pub(crate) struct Program<M> {
    pub machine: M,
    pub layout: Layout,
    /// How much of the definitions' topic it knows.
    pub definitions_end: i64,
    /// With their partition counts. `forwarded` is the first.
    inputs: Vec<(String, u32)>,
}

impl<M: Machine> Program<M> {
    /// Stores those of `own`'s definitions that are new, reads the others, and creates the topics that
    /// any of them lacks. Blocks.
    pub(crate) fn load(settings: &Settings, layout: Layout, own: &M) -> Result<Self, Error> {
        let kafka = &settings.kafka;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let topic = &layout.definitions;
        let (mut stored, mut definitions_end) = definitions::read(kafka, topic)?;
        let mut new = own.definitions();
        new.retain(|(key, _)| !stored.contains_key(key.as_bytes()));
        if !new.is_empty() {
            // A version is stored for good, so one with a topic that Kafka refuses would stop every instance.
            runtime.block_on(ensure_topics_of(own, kafka, &layout))?;
            runtime.block_on(definitions::write(kafka, topic, &new))?;
            (stored, definitions_end) = definitions::read(kafka, topic)?;
        }
        let machine = own.with_stored(&Vec::from_iter(stored.into_values())).map_err(Error::Definition)?;
        let inputs = runtime.block_on(ensure_topics_of(&machine, kafka, &layout))?;
        Ok(Self { machine, layout, definitions_end, inputs })
    }

    /// For the application `app`, with no broker.
    #[cfg(test)]
    pub(crate) fn of_one_task(machine: M) -> Self {
        Self { machine, layout: Layout::of("app", 1), definitions_end: 0, inputs: Vec::new() }
    }
}

/// Creates those of the machine's topics that are missing. Returns its inputs.
async fn ensure_topics_of(
    machine: &impl Machine,
    kafka: &KafkaSettings,
    layout: &Layout,
) -> Result<Vec<(String, u32)>, Error> {
    let inputs = [vec![layout.forwarded.clone()], machine.input_topics()].concat();
    let outputs = [vec![layout.dead_letters.clone()], machine.output_topics()].concat();
    let wanted: Vec<Topic> = inputs
        .iter()
        .chain(&outputs)
        .map(|name| Topic {
            partitions: if machine.is_quiet(name) { 1 } else { layout.tasks },
            ..Topic::new(name)
        })
        .collect();
    let counts = ensure_topics(kafka, &wanted).await?;
    layout.check_partitions(&layout.forwarded, counts[0])?;
    Ok(inputs.into_iter().zip(counts).collect())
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

    /// The topics that it reads, with their partition counts.
    pub(crate) fn inputs(&self) -> &[(String, u32)] {
        &self.inputs
    }
}
