//! What the processor runs: a state machine for each key.

use crate::outputs::Outputs;
use sagastream_proto::{Envelope, Timestamp, TraceParent};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A keyed state machine. The key of a message is its `sagaId`.
pub trait Machine: Sized + Send + Sync + 'static {
    type State: Serialize + DeserializeOwned + Send;
    /// What a task keeps in memory about the keys that wait for their turn, or are having it. It is
    /// derived from their states, so it is never stored.
    type Queues: Default + Send;
    /// Why a message becomes a dead letter.
    type Rejection: std::error::Error;

    /// What another instance needs to run this machine's states, each under a key that names its content.
    fn definitions(&self) -> Vec<(String, Vec<u8>)>;

    /// This machine, able to run the states of every one of those definitions too.
    fn with_stored(&self, definitions: &[Vec<u8>]) -> Result<Self, String>;

    /// The topics that it reads.
    fn input_topics(&self) -> Vec<String>;

    /// Whether a topic is so quiet that it is created with one partition, whose task forwards the records.
    /// Every partition that is read makes each fetch dearer.
    fn is_quiet(&self, _topic: &str) -> bool {
        false
    }

    /// The topics that it writes.
    fn output_topics(&self) -> Vec<String>;

    /// The names of what it counts, in the order of the indexes given to [`Outputs::count`].
    fn counters(&self) -> Vec<&'static str>;

    /// Takes one input, and says whether `state` changed. A rejection changes and sends nothing.
    fn apply(
        &self,
        queues: &mut Self::Queues,
        key: &str,
        state: &mut Option<Self::State>,
        input: Input<'_>,
        now: Timestamp,
        outputs: &mut Outputs,
    ) -> Result<bool, Self::Rejection>;

    /// When the key is next to get [`Input::Deadline`].
    fn deadline(state: &Self::State) -> Option<Timestamp>;

    /// Where the key is found by [`crate::Processor::list`], if anywhere.
    fn listing(state: &Self::State) -> Option<Listing>;

    /// Whether a class's keys only wait to expire. Such a state is stored at once, and a count gives no age for
    /// it, which is dear where the oldest keep being deleted.
    fn is_over(_class: u128) -> bool {
        false
    }

    /// Whether a task that is restored must [`Machine::recall`] this state.
    fn is_queued(state: &Self::State) -> bool;

    /// Puts a restored state back in its place in the queues.
    fn recall(&self, queues: &mut Self::Queues, key: &str, state: &Self::State, now: Timestamp);

    /// Takes a key whose turn has come. It is then given [`Input::Admitted`].
    fn next_admitted(queues: &mut Self::Queues, now: Timestamp) -> Option<String>;

    /// Whether [`Machine::next_admitted`] has a key.
    fn has_admissions(queues: &Self::Queues, now: Timestamp) -> bool;
}

/// A key's place in the index.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// Each class is counted in every task, so a machine has few.
    pub class: u128,
    pub started_at: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// `topic` is where the message was first written, even if it has been forwarded since.
    Message { topic: &'a str, envelope: &'a Envelope<'a>, trace: Option<TraceParent> },
    /// `resumed_at` is when the task last came back from a restart, a takeover or a broker's outage.
    Deadline { resumed_at: Timestamp },
    /// The key's turn in a queue has come.
    Admitted,
}
