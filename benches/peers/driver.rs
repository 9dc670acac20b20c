//! Plays the application, inventory and payment against any orchestrator of the order saga, over Kafka.
//! A command or outcome that is wrong, repeated, out of order or missing is an error.
//!
//! It shares the cores with the orchestrator, so it does as little as it can, and it uses none of
//! sagastream's codecs or client settings.

use crate::phases::{self, BACKLOG_SECONDS, Figures, ORCHESTRATOR, Outcome, Phase};
use anyhow::{Context, Result, anyhow, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use sagastream_auditor::{Latencies, Pace};
use sagastream_rig::{Fate, Meter, Order};
use sagastream_stack::{Kafka, Process};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::time::{Duration, Instant};

pub(crate) const APP: &str = "order-saga";

const REQUESTS: &str = "order-saga.requests";
const FIRST_IN_FLIGHT: usize = 1_000;
const PATIENCE: Duration = Duration::from_secs(60);

/// Takes an orchestrator that is ready through the phases.
pub(crate) async fn measure(
    kafka: &mut Kafka,
    orchestrator: &Process,
    phases: &[Phase],
) -> Result<Vec<Figures>> {
    let mut meter = Meter::default();
    meter.watch(ORCHESTRATOR, orchestrator)?;
    meter.watch("broker", kafka.process())?;
    let mut driver = Driver::connect(&kafka.brokers())?;
    let figures = phases::measure(phases, &meter, async |pace, seconds| driver.place(pace, seconds)).await;
    figures.map_err(|error| anyhow!("{error:#}\n{}\n{}", orchestrator.log_tail(), kafka.process().log_tail()))
}

struct Driver {
    brokers: String,
    /// It lasts the whole run, so that what is repeated between two loads is seen too.
    consumer: BaseConsumer,
    placed: u64,
}

impl Driver {
    /// The orchestrator must have created its topics.
    fn connect(brokers: &str) -> Result<Self> {
        let consumer: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", brokers)
            .set("group.id", "saga-driver")
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            .set("fetch.wait.max.ms", "100")
            .set("fetch.queue.backoff.ms", "1")
            .create()?;
        let mut outputs = TopicPartitionList::new();
        for topic in ["inventory.commands", "payment.commands", "order.events"] {
            let metadata = consumer.fetch_metadata(Some(topic), PATIENCE)?;
            for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
                outputs.add_partition_offset(topic, partition.id(), Offset::Beginning)?;
            }
        }
        consumer.assign(&outputs)?;
        Ok(Self { brokers: brokers.into(), consumer, placed: 0 })
    }

    /// Places orders for `seconds`, and blocks until all have ended.
    fn place(&mut self, pace: Pace, seconds: u32) -> Result<Outcome> {
        let (producer, first) = (self.producer(pace)?, self.placed + 1);
        let mut play = Play { producer, first, sagas: Vec::new(), latencies: Vec::new(), shed: 0 };
        let (start, length) = (Instant::now(), Duration::from_secs(seconds.into()));
        let mut heard = start;
        while start.elapsed() < length || play.in_flight() > 0 {
            let wait = play.start_due(pace, start, length)?;
            if let Some(message) = self.consumer.poll(wait) {
                play.receive(message?.payload().unwrap_or_default())?;
                heard = Instant::now();
            } else {
                ensure!(heard.elapsed() < PATIENCE, "{} orders never ended", play.in_flight());
            }
        }
        self.placed += play.sagas.len() as u64;
        let outcome = Outcome::new(play.sagas.len(), start.elapsed(), &Latencies::new(play.latencies));
        Ok(Outcome { shed: play.shed, ..outcome })
    }

    fn producer(&self, pace: Pace) -> Result<ThreadedProducer<DefaultProducerContext>> {
        let producer: ThreadedProducer<_> = ClientConfig::new()
            .set("bootstrap.servers", &self.brokers)
            .set("enable.idempotence", "true")
            .set("partitioner", "murmur2_random")
            .set("delivery.report.only.error", "true")
            .set("queue.buffering.max.messages", "1000000")
            .set("linger.ms", if matches!(pace, Pace::Rate(..=1_000)) { "0" } else { "10" })
            .create()?;
        for topic in [REQUESTS, "inventory.replies", "payment.replies"] {
            producer.client().fetch_metadata(Some(topic), PATIENCE)?;
        }
        // librdkafka asks for its producer id half a second after it starts.
        std::thread::sleep(Duration::from_secs(1));
        Ok(producer)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Output<'a> {
    #[serde(borrow)]
    message_id: Cow<'a, str>,
    r#type: &'a str,
    saga_id: &'a str,
    #[serde(borrow)]
    payload: &'a RawValue,
}

struct Saga {
    due: Instant,
    awaits: &'static str,
}

/// The orders of one load.
struct Play {
    producer: ThreadedProducer<DefaultProducerContext>,
    first: u64,
    sagas: Vec<Saga>,
    latencies: Vec<Duration>,
    shed: u64,
}

impl Play {
    fn in_flight(&self) -> usize {
        self.sagas.len() - self.latencies.len()
    }

    /// The limit grows with the sagas that have ended in this run, and is whole within a warm-up's first
    /// seconds. All at once, they could keep a cold JVM busy past the saga's timeouts.
    fn ramped(&self, limit: u32) -> usize {
        (limit as usize).min(FIRST_IN_FLIGHT + (self.first as usize + self.latencies.len()) / 2)
    }

    /// Starts the orders that are due, and gives how long to wait for an output.
    fn start_due(&mut self, pace: Pace, start: Instant, length: Duration) -> Result<Duration> {
        loop {
            match pace {
                Pace::InFlight(limit)
                    if self.in_flight() < self.ramped(limit) && start.elapsed() < length =>
                {
                    self.start(Instant::now())?;
                }
                Pace::InFlight(_) => break,
                Pace::Rate(rate) => {
                    let due = Duration::from_secs(self.sagas.len() as u64 + self.shed) / rate;
                    let wait = due.saturating_sub(start.elapsed());
                    if due >= length {
                        break;
                    } else if !wait.is_zero() {
                        // The client waits in whole milliseconds, and would spin through a fraction of one.
                        return Ok(wait.max(Duration::from_millis(1)));
                    } else if self.in_flight() < (rate * BACKLOG_SECONDS) as usize {
                        self.start(start + due)?;
                    } else {
                        // A backlog without a limit would end in the saga's timeouts.
                        self.shed += 1;
                    }
                }
            }
        }
        Ok(Duration::from_millis(10))
    }

    fn start(&mut self, due: Instant) -> Result<()> {
        let order = Order(self.first + self.sagas.len() as u64);
        self.sagas.push(Saga { due, awaits: "ReserveStock" });
        let (id, saga_id) = (order.message_id(0), order.saga_id());
        let (order, stock, payment) = (order.order_part(), order.stock_part(), order.payment_part());
        let body = format!(
            r#"{{"messageId":"{id}","type":"StartSaga","sagaId":"{saga_id}","saga":"order","payload":{{"order":{order},"stock":{stock},"payment":{payment}}}}}"#
        );
        self.send(REQUESTS, &saga_id, &body)
    }

    fn receive(&mut self, body: &[u8]) -> Result<()> {
        let Output { message_id, r#type: kind, saga_id, payload } = serde_json::from_slice(body)?;
        let known = Order::of_saga(saga_id)
            .and_then(|order| Some((order, self.sagas.get_mut(order.0.checked_sub(self.first)? as usize)?)));
        let (order, saga) = known.with_context(|| format!("{kind} for {saga_id}, which is not under way"))?;
        ensure!(kind == saga.awaits, "{saga_id}: expected {}, got {kind}", saga.awaits);
        let (part, reply, next) = match (kind, order.fate()) {
            ("ReserveStock", Fate::OutOfStock) => (order.stock_part(), "StockRejected", "OrderRejected"),
            ("ReserveStock", _) => (order.stock_part(), "StockReserved", "ChargePayment"),
            ("ChargePayment", Fate::Declined) => (order.payment_part(), "PaymentFailed", "ReleaseStock"),
            ("ChargePayment", _) => (order.payment_part(), "PaymentCaptured", "OrderConfirmed"),
            ("ReleaseStock", _) => (order.stock_part(), "StockReleased", "OrderCancelled"),
            _ => (order.order_part(), "", "nothing more"),
        };
        ensure!(payload.get() == part, "{kind} for {saga_id} carries {payload}, not {part}");
        saga.awaits = next;
        let (topic, nth) = match kind {
            "ReserveStock" => ("inventory.replies", 1),
            "ChargePayment" => ("payment.replies", 2),
            "ReleaseStock" => ("inventory.replies", 3),
            _ => {
                self.latencies.push(saga.due.elapsed());
                return Ok(());
            }
        };
        let id = order.message_id(nth);
        let body = format!(
            r#"{{"messageId":"{id}","type":"{reply}","sagaId":"{saga_id}","causationId":"{message_id}","payload":{{}}}}"#
        );
        self.send(topic, saga_id, &body)
    }

    fn send(&self, topic: &str, saga_id: &str, body: &str) -> Result<()> {
        Ok(self
            .producer
            .send(BaseRecord::to(topic).key(saga_id).payload(body))
            .map_err(|(error, _)| error)?)
    }
}
