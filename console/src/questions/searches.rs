//! Questions about some of an instance's tasks. They are answered from the index, and take no worker's time.

use super::Question;
use crate::{CountGroup, Instance, SagaFilter, SagaRow};
use sagastream_processor::{Filter, Order, Sagas, Sample, TaskPhase, TaskReport};
use sagastream_proto::Timestamp;
use sagastream_topology::{Label, Standing, Status};
use sagastream_transport::telemetry::with_causes;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The lags are left out rather than wait longer for Kafka.
const LAG_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(crate) struct Covered<T> {
    /// Those that were asked about and run here.
    pub tasks: Vec<u32>,
    pub found: T,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Search {
    pub tasks: Vec<u32>,
    pub filter: SagaFilter,
    /// The asker's, so that all instances mean the same by an age.
    pub now: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Count(pub Search);

#[derive(Serialize, Deserialize)]
pub(crate) struct List {
    pub search: Search,
    pub oldest_first: bool,
    pub after: Option<(Timestamp, String)>,
    pub limit: usize,
}

/// Asks for these tasks' counts, and the whole instance's trend.
#[derive(Serialize, Deserialize)]
pub(crate) struct Survey(pub Vec<u32>);

/// Asks for the instance's view of every task.
#[derive(Serialize, Deserialize)]
pub(crate) struct Inspect(pub Vec<u32>);

#[derive(Serialize, Deserialize)]
pub(crate) struct View {
    pub tasks: Vec<TaskReport>,
    pub lags: Vec<(u32, i64)>,
}

impl Search {
    fn for_index(&self, processor: &Instance) -> Filter {
        let (sagas, filter) = (processor.machine(), self.filter.clone());
        Filter {
            tasks: Some(self.tasks.clone()),
            started: filter.started(self.now),
            prefix: filter.prefix.clone(),
            classes: Box::new(move |class| filter.matches(&label(&sagas, class))),
        }
    }
}

/// A saga whose version is not loaded is still counted.
fn label(sagas: &Sagas, class: u128) -> Label {
    let standing = Standing::from_number(class);
    standing.and_then(|standing| sagas.machine().label(standing)).unwrap_or_else(|| Label {
        saga: String::new(),
        version: standing.map(|standing| standing.version.to_string()).unwrap_or_default(),
        status: standing.map_or(Status::Parked, |standing| standing.status),
        state: String::new(),
        step: None,
        participant: None,
        cause: None,
        what: Some("Its version of the definition is not loaded".into()),
        needs_person: standing.is_none_or(|standing| !standing.is_over()),
    })
}

impl Question for Count {
    const PATH: &str = "/internal/v1/count";
    type Answer = Covered<Vec<CountGroup>>;

    async fn answer(&self, processor: &Instance) -> Result<Self::Answer, String> {
        let counted =
            processor.count(self.0.for_index(processor)).await.map_err(|error| with_causes(&error))?;
        let sagas = processor.machine();
        let groups = counted.items.iter().map(|group| CountGroup {
            label: label(&sagas, group.class),
            count: group.count,
            oldest_started_at: group.oldest,
        });
        Ok(Covered { found: groups.collect(), tasks: counted.tasks })
    }
}

impl Question for List {
    const PATH: &str = "/internal/v1/list";
    type Answer = Covered<Vec<SagaRow>>;

    async fn answer(&self, processor: &Instance) -> Result<Self::Answer, String> {
        let order = if self.oldest_first { Order::Oldest } else { Order::Newest };
        let listed =
            processor.list(self.search.for_index(processor), order, self.after.clone(), self.limit).await;
        let (listed, sagas) = (listed.map_err(|error| with_causes(&error))?, processor.machine());
        let rows = listed.items.into_iter().map(|item| SagaRow {
            label: label(&sagas, item.class),
            saga_id: item.key,
            started_at: item.started_at,
        });
        Ok(Covered { found: rows.collect(), tasks: listed.tasks })
    }
}

impl Question for Survey {
    const PATH: &str = "/internal/v1/survey";
    type Answer = Covered<(Vec<CountGroup>, Vec<Sample>)>;

    async fn answer(&self, processor: &Instance) -> Result<Self::Answer, String> {
        let all = Search { tasks: self.0.clone(), filter: SagaFilter::default(), now: Timestamp::now() };
        let Covered { tasks, found } = Count(all).answer(processor).await?;
        Ok(Covered { tasks, found: (found, processor.trend()) })
    }
}

impl Question for Inspect {
    const PATH: &str = "/internal/v1/inspect";
    type Answer = Covered<View>;

    async fn answer(&self, processor: &Instance) -> Result<Self::Answer, String> {
        let lags = tokio::time::timeout(LAG_PATIENCE, processor.lags()).await.unwrap_or_default();
        let reports = processor.tasks();
        let running =
            reports.iter().filter(|report| report.phase == TaskPhase::Running).map(|report| report.task);
        let tasks = running.filter(|task| self.0.contains(task)).collect();
        Ok(Covered { tasks, found: View { tasks: reports, lags } })
    }
}
