//! A machine that knows nothing of sagas: it counts each key's messages, and can set a reminder or
//! wait in line.

use sagastream_processor::{Input, Listing, Machine, Outputs};
use sagastream_proto::{Envelope, Timestamp};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(crate) const REMINDER: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub(crate) struct Counter {
    /// The first is its own, and stands for its definition. The rest are those of stored definitions.
    pub inputs: Vec<String>,
    pub output: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Count {
    pub total: u64,
    reminder: Option<Timestamp>,
    in_line: bool,
}

/// The keys of one task that wait until it gets an `Open`.
#[derive(Default)]
pub(crate) struct Line {
    keys: Vec<String>,
    open: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("a counter does not take {0}")]
pub(crate) struct UnknownType(String);

impl Machine for Counter {
    type State = Count;
    type Queues = Line;
    type Rejection = UnknownType;

    fn definitions(&self) -> Vec<(String, Vec<u8>)> {
        vec![(self.inputs[0].clone(), self.inputs[0].clone().into())]
    }

    fn with_stored(&self, definitions: &[Vec<u8>]) -> Result<Self, String> {
        let inputs = definitions.iter().map(|bytes| String::from_utf8(bytes.clone()).unwrap()).collect();
        Ok(Self { inputs, ..self.clone() })
    }

    fn input_topics(&self) -> Vec<String> {
        self.inputs.clone()
    }

    fn output_topics(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn counters(&self) -> Vec<&'static str> {
        vec!["added", "due"]
    }

    fn apply(
        &self,
        line: &mut Line,
        key: &str,
        state: &mut Option<Count>,
        input: Input<'_>,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<bool, UnknownType> {
        let kind = match input {
            Input::Message { topic, envelope, .. } => {
                assert!(
                    self.inputs.iter().any(|input| input == topic),
                    "a message keeps its topic, even when forwarded"
                );
                &*envelope.kind
            }
            Input::Deadline { .. } => {
                outputs.count(1);
                "Due"
            }
            Input::Admitted => "Served",
        };
        match kind {
            "Add" => {
                state.get_or_insert_default().total += 1;
                outputs.count(0);
            }
            "Remind" => state.get_or_insert_default().reminder = Some(now + REMINDER),
            "Dismiss" | "Due" => state.get_or_insert_default().reminder = None,
            "Queue" => {
                state.get_or_insert_default().in_line = true;
                line.keys.push(key.into());
            }
            "Served" => state.get_or_insert_default().in_line = false,
            "Open" => line.open = true,
            "Forget" => *state = None,
            other => return Err(UnknownType(other.into())),
        }
        let said = format!("{kind} {}", state.as_ref().map_or(0, |count| count.total));
        outputs.send(
            &self.output,
            &Envelope {
                message_id: "m".into(),
                kind: said.into(),
                saga_id: key.into(),
                ..Envelope::default()
            },
        );
        Ok(true)
    }

    fn deadline(state: &Count) -> Option<Timestamp> {
        state.reminder
    }

    fn listing(state: &Count) -> Option<Listing> {
        Some(Listing { class: state.total.into(), started_at: Timestamp::default() })
    }

    fn is_queued(state: &Count) -> bool {
        state.in_line
    }

    fn recall(&self, line: &mut Line, key: &str, _: &Count, _: Timestamp) {
        line.keys.push(key.into());
    }

    fn next_admitted(line: &mut Line, _: Timestamp) -> Option<String> {
        line.keys.pop_if(|_| line.open)
    }

    fn has_admissions(line: &Line, _: Timestamp) -> bool {
        line.open && !line.keys.is_empty()
    }
}
