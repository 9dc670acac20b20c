//! What an instance has committed in the last hour, for charts that need no metrics server.

use crate::outputs::Outputs;
use parking_lot::Mutex;
use sagastream_proto::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// Samples begin at multiples of this on the wall clock, so those of several instances add up.
pub const SAMPLE_PERIOD: Duration = Duration::from_secs(5);

const KEPT: Duration = Duration::from_secs(3600);

/// Latencies are counted in buckets that are each about 9% wider than the last.
const BUCKETS_PER_DOUBLING: f32 = 8.0;

/// One period. A period in which nothing was committed has none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub at: Timestamp,
    /// In the order of [`crate::Machine::counters`].
    counts: Vec<u64>,
    /// Of whole sagas, by bucket.
    latencies: BTreeMap<u16, u64>,
}

impl Sample {
    pub fn count(&self, counter: usize) -> u64 {
        self.counts.get(counter).copied().unwrap_or_default()
    }

    /// The time within which this share of the period's sagas ended. `None` if none did.
    pub fn latency(&self, quantile: f64) -> Option<Duration> {
        let mut left = (self.latencies.values().sum::<u64>() as f64 * quantile).ceil() as u64;
        let (&bucket, _) = self.latencies.iter().find(|&(_, &count)| {
            left = left.saturating_sub(count);
            left == 0
        })?;
        Some(Duration::from_millis((f32::from(bucket) / BUCKETS_PER_DOUBLING).exp2().round() as u64))
    }

    pub fn add(&mut self, other: &Self) {
        self.add_counts(&other.counts);
        other
            .latencies
            .iter()
            .for_each(|(&bucket, count)| *self.latencies.entry(bucket).or_default() += count);
    }

    fn add_counts(&mut self, counts: &[u64]) {
        self.counts.resize(self.counts.len().max(counts.len()), 0);
        self.counts.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
}

#[derive(Default)]
pub(crate) struct Trend(Mutex<VecDeque<Sample>>);

impl Trend {
    pub(crate) fn committed(&self, outputs: &Outputs, now: Timestamp) {
        let at = Timestamp::from_millis(now.millis() - now.millis() % SAMPLE_PERIOD.as_millis() as u64);
        let mut samples = self.0.lock();
        while samples.pop_front_if(|oldest| now.since(oldest.at) > KEPT).is_some() {}
        if samples.back().is_none_or(|latest| latest.at < at) {
            samples.push_back(Sample { at, ..Sample::default() });
        }
        let Some(sample) = samples.back_mut() else { return };
        sample.add_counts(outputs.counts());
        let whole = outputs.timings.iter().filter(|timings| timings.step.is_none());
        for same in whole.flat_map(|timings| timings.took.chunk_by(PartialEq::eq)) {
            let bucket = ((same[0].as_secs_f32() * 1e3).log2() * BUCKETS_PER_DOUBLING).round() as u16;
            *sample.latencies.entry(bucket).or_default() += same.len() as u64;
        }
    }

    pub(crate) fn samples(&self) -> Vec<Sample> {
        self.0.lock().iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_add_up_by_period_and_give_quantiles_within_a_tenth() {
        let (trend, mut outputs) = (Trend::default(), Outputs::default());
        (1..=100).for_each(|tens| outputs.time("order", None, Duration::from_millis(10 * tens)));
        outputs.time("order", Some("charge"), KEPT);
        outputs.count(1);
        for millis in [0, 3_610_000, 3_614_999, 3_615_000] {
            trend.committed(&outputs, Timestamp::from_millis(millis));
        }
        let mut samples = trend.samples();
        let counts: Vec<_> = samples.iter().map(|sample| (sample.at.millis(), sample.count(1))).collect();
        assert_eq!(counts, [(3_610_000, 2), (3_615_000, 1)]);
        let last = samples.remove(1);
        samples[0].add(&last);
        assert_eq!((samples[0].count(0), samples[0].count(1), samples[0].count(9)), (0, 3, 0));
        for (quantile, millis) in [(0.5, 500), (1.0, 1000)] {
            assert!(samples[0].latency(quantile).unwrap().as_millis().abs_diff(millis) < millis / 10);
        }
        assert_eq!(Sample::default().latency(0.5), None);
    }
}
