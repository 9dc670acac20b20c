//! The library for a saga participant on Postgres.
//!
//! A service says how to apply and undo a step inside a transaction. The kit keeps one row for each
//! step, so that a repeated command has one effect and one answer and an undo blocks a late `do`. It
//! commits the effect, that row and the reply together, and relays the reply to Kafka. An outage
//! pauses the work; a message that keeps failing becomes a dead letter, and the rest go on.
//!
//! ```no_run
//! use sagastream_kit::*;
//!
//! const SCHEMA: &str = "CREATE TABLE seats (seat text PRIMARY KEY, taken_by text)";
//!
//! struct Book;
//!
//! impl Step for Book {
//!     fn types(&self) -> Types {
//!         Types {
//!             commands: &["BookSeat", "FreeSeat"],
//!             applied: "SeatBooked",
//!             refused: "SeatRefused",
//!             blocked: "SeatFreed",
//!             undone: "SeatFreed",
//!         }
//!     }
//!
//!     async fn apply(&self, tx: &mut Transaction, command: &Message) -> Result<Outcome> {
//!         let seat: String = command.json()?;
//!         let sql = "UPDATE seats SET taken_by = $1 WHERE seat = $2 AND taken_by IS NULL";
//!         Ok(match tx.execute(sql, &[&command.saga_id(), &seat]).await? {
//!             0 => Outcome::Refused(format!("{seat} is taken")),
//!             _ => Outcome::applied(),
//!         })
//!     }
//!
//!     async fn undo(&self, tx: &mut Transaction, command: &Message) -> Result<()> {
//!         let seat: String = command.json()?;
//!         tx.execute("UPDATE seats SET taken_by = NULL WHERE seat = $1", &[&seat]).await?;
//!         Ok(())
//!     }
//! }
//!
//! # async fn serve(stop: CancellationToken) -> Result<()> {
//! let database = Database::open("postgres://localhost/seats", &[SCHEMA]).await?;
//! Service::new("seats", KafkaSettings::new("localhost:9092"), database).step(Book).run(stop).await
//! # }
//! ```
//!
//! [`BatchStep`] takes many commands at once, [`OutsideStep`] calls another system, [`EventHandler`]
//! reacts to events, and [`Transaction::start_saga`] starts a saga.

mod calls;
mod commands;
mod database;
mod error;
mod events;
mod inbox;
mod message;
mod metrics;
mod offsets;
mod outbox;
mod outside;
mod panics;
mod purge;
mod relay;
mod retry;
mod round;
mod rows;
mod service;
mod step;
mod sweep;
mod tls;
mod transaction;

pub use database::Database;
pub use error::{Error, Result};
pub use events::EventHandler;
pub use message::Message;
pub use metrics::Metrics;
pub use outbox::{Event, Start};
pub use outside::{Found, OutsideStep};
pub use sagastream_proto::{Encoding, TRACEPARENT_HEADER, TraceParent};
pub use sagastream_transport::{KafkaSettings, stop_on_signal, telemetry};
pub use service::{Readiness, Service};
pub use step::{BatchStep, Outcome, Step, Types};
pub use tokio_postgres::Row;
pub use tokio_postgres::types::Json;
pub use tokio_util::sync::CancellationToken;
pub use transaction::{Selects, Transaction};
