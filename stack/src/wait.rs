//! Waiting for a condition.

use anyhow::{Context, Result};
use std::time::Duration;

/// How long anything may take to start, stop or come true. It is generous, for a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `probe` until it gives a value or fails, for at most [`PATIENCE`]. `what` completes the
/// sentence "gave up waiting for".
pub async fn wait_for<T>(what: &str, probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    wait_at_most(PATIENCE, what, probe).await
}

pub(crate) async fn wait_at_most<T>(
    patience: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let polling = async {
        loop {
            match probe().await? {
                Some(value) => return Ok(value),
                None => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
    };
    let outcome = tokio::time::timeout(patience, polling).await;
    outcome.ok().with_context(|| format!("gave up waiting for {what} after {} s", patience.as_secs()))?
}
