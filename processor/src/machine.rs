//! What the processor runs: a state machine for each key.

use crate::outputs::Outputs;
use sagastream_proto::{Envelope, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A keyed state machine. The key of a message is its `sagaId`.
pub trait Machine: Send + Sync + 'static {
    type State: Serialize + DeserializeOwned + Send;
    /// Why a message becomes a dead letter.
    type Rejection: std::error::Error;

    /// The topics that it reads.
    fn input_topics(&self) -> Vec<String>;

    /// The topics that it writes.
    fn output_topics(&self) -> Vec<String>;

    /// The names of what it counts, in the order of the indexes given to [`Outputs::count`].
    fn counters(&self) -> Vec<&'static str>;

    /// Takes one input, and says whether `state` changed. A rejection changes and sends nothing.
    fn apply(
        &self,
        key: &str,
        state: &mut Option<Self::State>,
        input: Input<'_>,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<bool, Self::Rejection>;

    /// When the key is next to get [`Input::Deadline`].
    fn deadline(state: &Self::State) -> Option<Timestamp>;
}

#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// `topic` is where the message was first written, even if it has been forwarded since.
    Message { topic: &'a str, envelope: &'a Envelope<'a> },
    /// `resumed_at` is when the task last came back from a restart, a takeover or a broker's outage.
    Deadline { resumed_at: Timestamp },
}
