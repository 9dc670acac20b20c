//! The bodies of answers.

use crate::Health;
use sagastream_processor::TaskPhase;
use sagastream_proto::{Encoding, Timestamp};
use sagastream_topology::{Action, Description, HistoryEntry, Label, StepOutline};
use serde::{Deserialize, Serialize};

/// The body of every answer whose status is 400 or more.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrorBody {
    pub error: String,
}

/// Which tasks an answer that is gathered from several instances lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    pub partial: bool,
    pub missing: Vec<MissingTask>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MissingTask {
    pub task: u32,
    pub reason: String,
}

/// One saga, exactly as it was last committed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SagaDetail {
    /// Where it is, why, and what a person can do, in sentences.
    pub explanation: Vec<String>,
    #[serde(flatten)]
    pub description: Description,
    /// How lists and counts class it. `None` before its start.
    pub label: Option<Label>,
    pub actions: Vec<Action>,
    /// Those that it waits for.
    pub participants: Vec<Health>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
}

/// The body of a 202: Kafka has the message, and what was waited for has not been seen.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    pub saga_id: String,
    /// `accepted`, or the saga's status if the message is known to be applied.
    pub status: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SagaHistory {
    pub saga_id: String,
    pub history: Vec<HistoryEntry>,
    pub history_dropped: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Payloads {
    pub encoding: Encoding,
    pub parts: Vec<NamedPayload>,
    pub results: Vec<NamedPayload>,
    pub events: Vec<NamedPayload>,
}

/// JSON is given as `text`, so that numbers keep their digits. Protobuf is given as `base64`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedPayload {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SagaList {
    pub sagas: Vec<SagaRow>,
    pub next_cursor: Option<String>,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SagaRow {
    pub saga_id: String,
    pub started_at: Timestamp,
    #[serde(flatten)]
    pub label: Label,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counts {
    pub total: u64,
    /// Those that need a person first, then the largest.
    pub groups: Vec<CountGroup>,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CountGroup {
    #[serde(flatten)]
    pub label: Label,
    pub count: u64,
    /// `None` for sagas of which nothing more is expected.
    pub oldest_started_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub app: String,
    pub total: u64,
    pub groups: Vec<CountGroup>,
    /// How many are open. `None` until they have been read.
    pub dead_letters: Option<u64>,
    pub participants: Vec<Health>,
    /// Oldest first and without gaps, for the last hour at most.
    pub trend: Vec<TrendPoint>,
    pub tasks: TaskCount,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrendPoint {
    pub at: Timestamp,
    pub started_per_second: f64,
    pub completed_per_second: f64,
    pub compensated_per_second: f64,
    pub parked_per_second: f64,
    /// `None` if no saga ended.
    pub p50_ms: Option<u64>,
    pub p99_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TaskCount {
    pub total: u32,
    pub running: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definitions {
    pub definitions: Vec<DefinitionRow>,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DefinitionRow {
    pub saga: String,
    pub version: String,
    /// Whether the instance that answers starts sagas on it.
    pub current: bool,
    /// The sagas on it of which something more is expected.
    pub open: u64,
    pub total: u64,
    pub steps: Vec<StepOutline>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tasks {
    pub tasks: Vec<TaskRow>,
    /// The one that answers, and those that own a task or last did.
    pub instances: Vec<InstanceRow>,
    #[serde(flatten)]
    pub coverage: Coverage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskRow {
    pub task: u32,
    pub owner: Option<String>,
    /// `running`, `restoring`, or `elsewhere` if no instance that answered owns it.
    pub phase: TaskPhase,
    /// Input offsets that it has yet to commit.
    pub lag: Option<i64>,
    /// Of its restore.
    pub records_left: i64,
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstanceRow {
    pub address: String,
    pub reachable: bool,
    /// Numbers of tasks.
    pub running: u32,
    pub standby: u32,
}
