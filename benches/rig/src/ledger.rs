//! What each saga must do next, and how long it took to. An output that is wrong, repeated or out of
//! order is an error.

use crate::{Fate, Order, Script, Shape};
use anyhow::{Context, Result, bail, ensure};
use sagastream_proto::{Encoding, Envelope, Timestamp, kinds, partition_for, topics};
use sagastream_transport::DEFAULT_PARTITIONS as TASKS;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The timeouts in `order.toml`: of the reservation, and of the charge and the release.
const RESERVE_TIMEOUT: Duration = Duration::from_secs(10);
const REMINDER_TIMEOUT: Duration = Duration::from_secs(30);

/// The last output of a saga, which has been answered if it was a command.
#[derive(Clone, Copy, Debug)]
enum Stage {
    Started,
    Reserving,
    Charging,
    Releasing,
    Confirmed,
    Rejected,
    Cancelled,
}

struct Times {
    started: Instant,
    last_input: Instant,
}

/// A record for the processor.
pub struct Input {
    pub topic: String,
    pub key: String,
    pub value: Vec<u8>,
    pub encoding: Encoding,
}

/// What has been seen since a moment.
#[derive(Clone, Copy)]
pub struct Window {
    since: Instant,
    /// For each task, the longest wait between a saga's input and the processor's next output for that saga.
    pub pauses: [Duration; TASKS as usize],
    /// Orders that were undone because their reservation timed out, though every command is answered at once.
    pub cancelled: u64,
    waits: u32,
    waited: Duration,
}

impl Window {
    pub fn open() -> Self {
        Self {
            since: Instant::now(),
            pauses: Default::default(),
            cancelled: 0,
            waits: 0,
            waited: Duration::ZERO,
        }
    }

    pub fn mean_wait(&self) -> Duration {
        self.waited / self.waits.max(1)
    }
}

/// It keeps one byte for a saga that has ended.
pub struct Ledger {
    script: Script,
    stages: Vec<Stage>,
    /// From the oldest saga that is under way to the newest.
    times: VecDeque<Times>,
    ended: u64,
    pub window: Window,
}

impl Ledger {
    pub(crate) fn new(script: Script) -> Self {
        Self { script, stages: Vec::new(), times: VecDeque::new(), ended: 0, window: Window::open() }
    }

    pub fn ended(&self) -> u64 {
        self.ended
    }

    pub fn in_flight(&self) -> u64 {
        self.stages.len() as u64 - self.ended
    }

    pub fn final_state(&self, order: Order) -> Option<&'static str> {
        self.stages.get(order.0 as usize)?.final_state()
    }

    /// Gives the next order, whose saga the caller must start with the payloads of the script's shape.
    pub fn admit(&mut self) -> Order {
        let (order, now) = (Order(self.stages.len() as u64), Instant::now());
        self.stages.push(Stage::Started);
        self.times.push_back(Times { started: now, last_input: now });
        order
    }

    /// Gives the start of the next order's saga.
    pub(crate) fn start(&mut self) -> Input {
        let (order, shape) = (self.admit(), self.script.shape);
        let start = Envelope {
            encoding: shape.encoding,
            message_id: order.message_id(0).into(),
            kind: kinds::START_SAGA.into(),
            saga_id: order.saga_id().into(),
            saga: Some("order".into()),
            payload: shape.parts(order).into(),
            ..Envelope::default()
        };
        Input::new(topics::requests(&self.script.app), start)
    }

    /// Checks one of the processor's outputs, and gives the reply if it needs one.
    pub(crate) fn receive(&mut self, output: &Envelope<'_>) -> Result<Option<Input>> {
        let Envelope { saga_id, kind, .. } = output;
        let order = Order::of_saga(saga_id).filter(|order| (order.0 as usize) < self.stages.len());
        let order = order.with_context(|| format!("{kind} for {saga_id}, which was never started"))?;
        let (number, oldest) = (order.0 as usize, self.stages.len() - self.times.len());
        let place = number.checked_sub(oldest);
        let saga =
            &mut self.times[place.with_context(|| format!("{kind} for {saga_id}, which has ended"))?];
        let now = Instant::now();
        let age = now - saga.started;

        let stage = match (self.stages[number], order.fate(), kind.as_ref()) {
            (Stage::Started, _, "ReserveStock") => Stage::Reserving,
            (Stage::Reserving, Fate::OutOfStock, "OrderRejected") => Stage::Rejected,
            (Stage::Reserving, Fate::Confirmed | Fate::Declined, "ChargePayment") => Stage::Charging,
            (Stage::Charging, Fate::Confirmed, "OrderConfirmed") => Stage::Confirmed,
            (Stage::Charging, Fate::Declined, "ReleaseStock") => Stage::Releasing,
            (Stage::Releasing, _, "OrderCancelled") => Stage::Cancelled,
            (Stage::Reserving, _, "ReleaseStock") if age >= RESERVE_TIMEOUT => {
                self.window.cancelled += 1;
                Stage::Releasing
            }
            // The answer is in Kafka already, and the saga's pause goes on until it has been read.
            (Stage::Charging, _, "QueryPayment") | (Stage::Releasing, _, "ReleaseStock")
                if age >= REMINDER_TIMEOUT =>
            {
                return Ok(None);
            }
            (stage, ..) => bail!("{kind} for {saga_id}, which was at {stage:?}, {age:.1?} after its start"),
        };
        let part = stage.part(order, self.script.shape);
        ensure!(
            *output.payload == *part && output.encoding == self.script.shape.encoding,
            "{kind} for {saga_id} carries {:.300}, not {:.300}",
            String::from_utf8_lossy(&output.payload),
            String::from_utf8_lossy(&part)
        );

        let pause = &mut self.window.pauses[partition_for(saga_id.as_bytes(), TASKS) as usize];
        let wait = now - saga.last_input.max(self.window.since);
        *pause = (*pause).max(wait);
        (self.window.waits, self.window.waited) = (self.window.waits + 1, self.window.waited + wait);
        (self.stages[number], saga.last_input) = (stage, now);
        self.ended += u64::from(stage.final_state().is_some());
        let ended = self.stages[oldest..].iter().take_while(|stage| stage.final_state().is_some());
        self.times.drain(..ended.count());
        Ok(stage.reply(order, output, &self.script.prefix))
    }
}

impl Stage {
    fn final_state(self) -> Option<&'static str> {
        match self {
            Self::Confirmed => Some("CONFIRMED"),
            Self::Rejected => Some("REJECTED"),
            Self::Cancelled => Some("CANCELLED"),
            Self::Started | Self::Reserving | Self::Charging | Self::Releasing => None,
        }
    }

    /// The payload of the output that leads to this stage.
    fn part(self, order: Order, shape: Shape) -> Vec<u8> {
        match self {
            Self::Reserving | Self::Releasing => shape.stock_part(order),
            Self::Charging => shape.payment_part(order),
            Self::Started | Self::Confirmed | Self::Rejected | Self::Cancelled => shape.order_part(order),
        }
    }

    fn reply(self, order: Order, command: &Envelope<'_>, prefix: &str) -> Option<Input> {
        let (participant, kind, nth) = match (self, order.fate()) {
            (Self::Reserving, Fate::OutOfStock) => ("inventory", "StockRejected", 1),
            (Self::Reserving, _) => ("inventory", "StockReserved", 1),
            (Self::Charging, Fate::Declined) => ("payment", "PaymentFailed", 2),
            (Self::Charging, _) => ("payment", "PaymentCaptured", 2),
            (Self::Releasing, _) => ("inventory", "StockReleased", 3),
            (Self::Started | Self::Confirmed | Self::Rejected | Self::Cancelled, _) => return None,
        };
        let reply = Envelope {
            encoding: command.encoding,
            message_id: order.message_id(nth).into(),
            kind: kind.into(),
            saga_id: command.saga_id.clone(),
            causation_id: Some(command.message_id.clone()),
            // Without it, a success that crosses an undo makes the processor send the undo again.
            occurred_at: Some(Timestamp::now()),
            ..Envelope::default()
        };
        Some(Input::new(topics::replies(&[prefix, participant].concat()), reply))
    }
}

impl Input {
    pub fn new(topic: String, envelope: Envelope<'_>) -> Self {
        Self {
            topic,
            value: envelope.encode(),
            encoding: envelope.encoding,
            key: envelope.saga_id.into_owned(),
        }
    }
}
