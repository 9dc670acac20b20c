//! The flags that say where an instance's application and state are.

use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Application {
    /// The application's name, which its consumer group and its own topics are named after
    #[arg(long, value_name = "NAME")]
    pub app: String,
    /// Kafka's brokers, with commas between
    #[arg(long, value_name = "HOST:PORT", default_value = "localhost:9092")]
    pub brokers: String,
    /// The instance's own folder for local state, which is rebuilt from Kafka if it is lost
    #[arg(long, value_name = "DIR", default_value = "sagastream-state")]
    pub state_dir: PathBuf,
}
