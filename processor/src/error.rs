//! The errors that stop an instance. Anything that a retry or a restore can mend is not among them.

use crate::log::Doubt;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use sagastream_transport::TopicError;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Topics(#[from] TopicError),
    #[error("Kafka's client failed: {0}")]
    Kafka(KafkaError),
    #[error("Kafka did not answer: {0}")]
    Away(String),
    #[error(
        "{topic} has {found} partitions, and the application has {tasks} tasks. They must match, and cannot \
         change once sagas are stored: to get more tasks, start a new --app"
    )]
    PartitionsDiffer { topic: String, tasks: u32, found: u32 },
    #[error(
        "the topics that hold state must be compacted alone and keep their tombstones for a day, or a restore \
         loses sagas or brings back ended ones:\n  {}", .0.join("\n  ")
    )]
    UnsafeRetention(Vec<String>),
    #[error(
        "one broker's failure could lose committed records. Mend these topics, or take that risk with \
         --accept-unsafe-replication:\n  {}", .0.join("\n  ")
    )]
    UnsafeReplication(Vec<String>),
    #[error(
        "the oldest records of partition {partition} of {changelog} have been deleted, so its sagas cannot be \
         restored: its cleanup.policy must be compact alone. Restore the topic from a backup, or start a new --app"
    )]
    ChangelogCut { changelog: String, partition: u32 },
    #[error(
        "partition {partition} of {topic} holds the offsets {held:?}, and the next to read is {offset}: input \
         has expired unread, or the topic was made anew. To go on without it, start once with --accept-lost-input"
    )]
    InputLost { topic: String, partition: i32, offset: i64, held: Range<i64> },
    #[error("a stored definition cannot be read: {0}")]
    Definition(String),
    #[error("cannot open the state folder {}: is it writable, and in no other instance's use?", .path.display())]
    StateFolder { path: PathBuf, source: rocksdb::Error },
    #[error(
        "another instance has taken this one's place in the group, because one's state folder is a copy of the \
         other's: start each instance with an empty --state-dir, or with the one that it made itself"
    )]
    Replaced,
    #[error("the state folder failed; if its disk is sound and has room, delete it and it is rebuilt")]
    Store(#[source] rocksdb::Error),
    #[error("the state folder is damaged: start the instance again, and it is rebuilt")]
    Damaged(#[source] rocksdb::Error),
    #[error("stored state has format {0}, which this release does not know: run a newer sagastream")]
    NewerFormat(u8),
    #[error("stored state cannot be read: {0}")]
    Corrupt(String),
    #[error("the thread {0} panicked")]
    Panicked(String),
    #[error("the system refused a thread or a file")]
    System(#[from] std::io::Error),
}

// Not a `source`, because it repeats its own source in its text.
impl From<KafkaError> for Error {
    fn from(error: KafkaError) -> Self {
        Self::Kafka(error)
    }
}

impl From<Doubt> for Error {
    fn from(Doubt(cause): Doubt) -> Self {
        Self::Away(cause)
    }
}

impl Error {
    /// The error, if it may only mean that Kafka is away for now. Any other must stop the instance.
    pub(crate) fn if_passing(self) -> Result<Self, Self> {
        match self {
            Self::Kafka(KafkaError::MessageProduction(
                RDKafkaErrorCode::TopicAuthorizationFailed | RDKafkaErrorCode::MessageSizeTooLarge,
            )) => Err(self),
            Self::Kafka(_) | Self::Away(_) => Ok(self),
            Self::Topics(ref error) if error.is_passing() => Ok(self),
            lasting => Err(lasting),
        }
    }
}

/// Repeats `attempt` after each error that can pass, for as long as `patience`. Blocks.
pub(crate) fn patiently<T>(
    patience: Duration,
    mut attempt: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(error) if began.elapsed() < patience => drop(error.if_passing()?),
            result => return result,
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
