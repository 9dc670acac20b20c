//! The machine that an instance runs: its own definitions, and every version that the application has
//! stored. A state is then understood by whichever instance its task moves to.

use crate::kafka::definitions::{self, Stored};
use crate::layout::Layout;
use crate::{Error, Machine, Settings};
use sagastream_proto::topics;
use sagastream_transport::{Catalog, Topic};
use std::collections::BTreeMap;
use std::time::Duration;

/// Between two attempts to start while Kafka is away.
const START_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Program<M> {
    pub machine: M,
    pub layout: Layout,
    /// How much of the definitions' topic it knows.
    pub definitions_end: i64,
    /// With their partition counts. `forwarded` is the first.
    inputs: Vec<(String, u32)>,
}

impl<M: Machine> Program<M> {
    /// The program that an instance starts with, and its cluster's id. Stores those of `own`'s definitions
    /// that are new, and checks every topic. Blocks, for as long as Kafka is away.
    pub(crate) fn start(settings: &Settings, own: &M) -> Result<(Self, String), Error> {
        let attempt = || {
            with_catalog(settings, async |catalog| {
                Ok((Self::register(catalog, settings, own).await?, catalog.cluster_id()))
            })
        };
        loop {
            match attempt() {
                Err(error) => {
                    let error = error.if_passing()?;
                    tracing::warn!(%error, "the start waits for Kafka");
                }
                started => return started,
            }
            std::thread::sleep(START_PAUSE);
        }
    }

    async fn register(catalog: &mut Catalog, settings: &Settings, own: &M) -> Result<Self, Error> {
        let (kafka, topic) = (&settings.kafka, topics::definitions(&settings.app));
        let mut stored = match catalog.partitions(&topic) {
            Some(_) => definitions::read(kafka, &topic)?,
            None => Stored::default(),
        };
        loop {
            let layout = Layout::find(catalog, &settings.app, stored.tasks);
            let new = stored.lacks(own.definitions(), layout.tasks);
            // A version is stored for good, so one with a topic that is refused would stop every instance.
            let (program, topics) = Self::assemble(catalog, settings, layout, own, stored).await?;
            program.layout.check_safety(catalog, settings, &topics).await?;
            if new.is_empty() {
                return Ok(program);
            }
            definitions::write(kafka, &topic, &new).await?;
            stored = definitions::read(kafka, &topic)?;
        }
    }

    /// The program of a running instance, with the definitions and partitions that there are now. Blocks.
    pub(crate) fn load(settings: &Settings, layout: Layout, own: &M) -> Result<Self, Error> {
        let stored = definitions::read(&settings.kafka, &layout.definitions)?;
        with_catalog(settings, async |catalog| {
            Ok(Self::assemble(catalog, settings, layout, own, stored).await?.0)
        })
    }

    /// Sees to it that every version's topics exist, and returns those too.
    async fn assemble(
        catalog: &mut Catalog,
        settings: &Settings,
        layout: Layout,
        own: &M,
        stored: Stored,
    ) -> Result<(Self, Vec<Topic>), Error> {
        // Its own may not be stored yet.
        let mut versions =
            BTreeMap::from_iter(own.definitions().into_iter().map(|(key, it)| (key.into(), it)));
        versions.extend(stored.definitions);
        let machine = own.with_stored(&Vec::from_iter(versions.into_values())).map_err(Error::Definition)?;
        let topics = layout.topics(&machine);
        if settings.create_topics {
            catalog.create_missing(&topics).await?;
        } else {
            catalog.require(&topics).await?;
        }
        catalog.wait_for_leaders(&topics).await?;
        let partitions = |topic: &str| catalog.partitions(topic).unwrap_or_default();
        for topic in [&layout.changelog, &layout.forwarded] {
            layout.check_partitions(topic, partitions(topic))?;
        }
        let inputs = layout.inputs(&machine).iter().map(|topic| (topic.clone(), partitions(topic))).collect();
        Ok((Self { machine, layout, definitions_end: stored.end, inputs }, topics))
    }

    /// For the application `app`, with no broker.
    #[cfg(test)]
    pub(crate) fn offline(machine: M, tasks: u32) -> Self {
        let layout = Layout::of("app", tasks);
        let topics = [vec![layout.forwarded.clone()], machine.input_topics()].concat();
        let inputs = topics.into_iter().map(|topic| (topic, tasks)).collect();
        Self { machine, layout, definitions_end: 0, inputs }
    }
}

fn with_catalog<T>(
    settings: &Settings,
    work: impl AsyncFnOnce(&mut Catalog) -> Result<T, Error>,
) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime.block_on(async { work(&mut Catalog::fetch(&settings.kafka).await?).await })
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
