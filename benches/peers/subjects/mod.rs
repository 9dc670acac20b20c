//! What is measured, and under which loads.

mod kafka_streams;
mod restate;
mod sagastream;

use crate::phases::{Figures, Lengths, Phase};
use anyhow::Result;
use clap::ValueEnum;
use sagastream_auditor::Pace;
use serde::{Deserialize, Serialize};
use std::fmt;

/// In the order of a round, in which the two sides of a comparison are neighbours.
#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Subject {
    /// Kafka Streams, tuned for throughput
    StreamsThroughput,
    /// The processor, with default settings
    Sagastream,
    /// Kafka Streams, tuned for latency
    StreamsLatency,
    /// Restate, with participants that only answer
    RestateEngine,
    /// Restate, with participants that write to Postgres
    RestateShop,
    /// The whole shop, through POST /orders
    Shop,
}

impl Subject {
    pub(crate) fn is_ours(self) -> bool {
        matches!(self, Self::Sagastream | Self::Shop)
    }

    pub(crate) fn install(self) -> Result<()> {
        match self {
            Self::StreamsThroughput | Self::StreamsLatency => kafka_streams::install(),
            Self::RestateEngine | Self::RestateShop => restate::install(),
            Self::Sagastream | Self::Shop => Ok(()),
        }
    }

    /// One run, on servers of its own.
    pub(crate) async fn run(self, lengths: Lengths) -> Result<Vec<Figures>> {
        let phases = self.phases(lengths);
        match self {
            Self::StreamsThroughput => kafka_streams::run(kafka_streams::THROUGHPUT, &phases).await,
            Self::StreamsLatency => kafka_streams::run(kafka_streams::LATENCY, &phases).await,
            Self::RestateEngine => restate::run_engine(&phases).await,
            Self::RestateShop => restate::run_shop(&phases).await,
            Self::Sagastream => sagastream::run_processor(&phases).await,
            Self::Shop => sagastream::run_shop(&phases).await,
        }
    }

    /// Both sides of a comparison have been under the same loads for as long when it is made.
    fn phases(self, Lengths { warm_up, seconds }: Lengths) -> Vec<Phase> {
        let first = |pace| Phase { pace, warm_up, seconds };
        let later = |pace| Phase { pace, warm_up: warm_up.div_ceil(2), seconds };
        let [light, heavy] = [200, 5_000].map(|rate| later(Pace::Rate(rate)));
        // A shop's latency comes first, so that it inherits no compactions and no checkpoints. Under so
        // light a load, a broker's JVM is slow to compile its hot code.
        let shop_light = Phase { warm_up: 2 * warm_up, ..light };
        match self {
            Self::StreamsThroughput => vec![first(Pace::InFlight(20_000))],
            Self::Sagastream => vec![first(Pace::InFlight(20_000)), light, heavy],
            Self::StreamsLatency => {
                vec![
                    Phase { pace: Pace::InFlight(5_000), warm_up: warm_up + seconds, seconds: 0 },
                    light,
                    heavy,
                ]
            }
            // No JVM takes part.
            Self::RestateEngine => vec![later(Pace::InFlight(256))],
            Self::RestateShop => vec![shop_light, later(Pace::InFlight(256))],
            Self::Shop => vec![shop_light, later(Pace::InFlight(2_000))],
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::StreamsThroughput => "Kafka Streams throughput",
            Self::Sagastream => "sagastream",
            Self::StreamsLatency => "Kafka Streams latency",
            Self::RestateEngine => "Restate engine",
            Self::RestateShop => "Restate shop",
            Self::Shop => "sagastream shop",
        })
    }
}
