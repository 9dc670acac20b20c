//! Percentiles of measured times.

use std::fmt;
use std::time::Duration;

/// Every sample of a run. It prints as its p50, p95 and p99.
#[derive(Clone, Debug, Default)]
pub struct Latencies(Vec<Duration>);

impl Latencies {
    pub fn new(mut samples: Vec<Duration>) -> Self {
        samples.sort_unstable();
        Self(samples)
    }

    /// The least sample that `percent` of them don't exceed, or zero if there are none.
    pub fn percentile(&self, percent: usize) -> Duration {
        let rank = (self.0.len() * percent.min(100)).div_ceil(100);
        self.0.get(rank.saturating_sub(1)).copied().unwrap_or_default()
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p95, p99] = [50, 95, 99].map(|percent| self.percentile(percent).as_secs_f64() * 1e3);
        write!(out, "p50 {p50:.0} ms, p95 {p95:.0} ms, p99 {p99:.0} ms")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let latencies = Latencies::new((1..=150).rev().map(Duration::from_millis).collect());
        assert_eq!(latencies.to_string(), "p50 75 ms, p95 143 ms, p99 149 ms");
        assert_eq!(latencies.percentile(100), Duration::from_millis(150));
    }
}
