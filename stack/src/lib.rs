//! Runs real Apache Kafka, Postgres and the product's own processes on loopback, for the demo, the
//! tests and the benchmark. Nothing that is started here outlives the process that started it, however
//! that process ends.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! use sagastream_stack::{DataFolder, Kafka, Postgres};
//!
//! let folder = DataFolder::temporary()?;
//! let (mut kafka, postgres) = tokio::try_join!(Kafka::start(&folder), Postgres::start(&folder))?;
//! let url = postgres.create_database("orders").await?;
//! println!("{} {url}", kafka.brokers());
//! kafka.kill();
//! kafka.restart().await?;
//! # Ok(()) }
//! ```

mod cpu;
mod database;
mod folder;
mod jars;
mod kafka;
mod port;
mod postgres;
mod process;
mod proxy;
mod quorum;
mod saga;
mod shop;
mod tether;
mod trial;
mod wait;

pub use cpu::{cpu_time, family, own_cpu_time};
pub use database::DatabaseServer;
pub use folder::DataFolder;
pub use kafka::{Kafka, Lifespan};
pub use port::Port;
pub use postgres::Postgres;
pub use process::Process;
pub use proxy::{Hold, Proxy};
pub use saga::with_prefix;
pub use shop::{Extent, Plan, Role, Shop};
pub use trial::{Measured, Trial};
pub use wait::{PATIENCE, wait_for};
