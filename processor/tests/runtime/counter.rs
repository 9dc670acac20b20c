//! A machine that knows nothing of sagas: it counts each key's messages, and can set a reminder.

use sagastream_processor::{Input, Machine, Outputs};
use sagastream_proto::{Envelope, Timestamp};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(crate) const REMINDER: Duration = Duration::from_secs(4);

pub(crate) struct Counter {
    pub input: String,
    pub output: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Count {
    pub total: u64,
    reminder: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
#[error("a counter does not take {0}")]
pub(crate) struct UnknownType(String);

impl Machine for Counter {
    type State = Count;
    type Rejection = UnknownType;

    fn input_topics(&self) -> Vec<String> {
        vec![self.input.clone()]
    }

    fn output_topics(&self) -> Vec<String> {
        vec![self.output.clone()]
    }

    fn counters(&self) -> Vec<&'static str> {
        vec!["added"]
    }

    fn apply(
        &self,
        key: &str,
        state: &mut Option<Count>,
        input: Input<'_>,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<bool, UnknownType> {
        let kind = match input {
            Input::Message { topic, envelope } => {
                assert_eq!(topic, self.input, "a message keeps its topic, even when forwarded");
                &*envelope.kind
            }
            Input::Deadline { .. } => "Due",
        };
        match kind {
            "Add" => {
                state.get_or_insert_default().total += 1;
                outputs.count(0);
            }
            "Remind" => state.get_or_insert_default().reminder = Some(now + REMINDER),
            "Dismiss" | "Due" => state.get_or_insert_default().reminder = None,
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
}
