//! What each saga must do next, and how long it took to. An output that is wrong, repeated or out of
//! order is an error.

use crate::order::{Fate, Order};
use crate::{APP, TASKS};
use anyhow::{Context, Result, bail, ensure};
use sagastream_proto::{Envelope, Timestamp, kinds, partition_for, topics};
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
    /// With the saga's final state.
    Ended(&'static str),
}

struct Saga {
    stage: Stage,
    started: Instant,
    last_input: Instant,
}

/// A record for the processor.
pub(crate) struct Input {
    pub topic: String,
    pub key: String,
    pub value: Vec<u8>,
}

/// What has been seen since a moment.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    since: Instant,
    /// For each task, the longest wait between a saga's input and the processor's next output for that saga.
    pub pauses: [Duration; TASKS as usize],
    /// Orders that were undone because their reservation timed out, though every command is answered at once.
    pub cancelled: u64,
    waits: u32,
    waited: Duration,
}

impl Window {
    pub(crate) fn open() -> Self {
        Self {
            since: Instant::now(),
            pauses: Default::default(),
            cancelled: 0,
            waits: 0,
            waited: Duration::ZERO,
        }
    }

    pub(crate) fn mean_wait(&self) -> Duration {
        self.waited / self.waits.max(1)
    }
}

pub(crate) struct Ledger {
    sagas: Vec<Saga>,
    ended: u64,
    pub window: Window,
}

impl Ledger {
    pub(crate) fn new() -> Self {
        Self { sagas: Vec::new(), ended: 0, window: Window::open() }
    }

    pub(crate) fn ended(&self) -> u64 {
        self.ended
    }

    pub(crate) fn in_flight(&self) -> u64 {
        self.sagas.len() as u64 - self.ended
    }

    pub(crate) fn final_state(&self, order: Order) -> Option<&'static str> {
        match self.sagas.get(order.0 as usize)?.stage {
            Stage::Ended(state) => Some(state),
            _ => None,
        }
    }

    /// Gives the start of the next order's saga.
    pub(crate) fn start(&mut self) -> Input {
        let (order, now) = (Order(self.sagas.len() as u64), Instant::now());
        self.sagas.push(Saga { stage: Stage::Started, started: now, last_input: now });
        let start = Envelope {
            message_id: order.message_id(0).into(),
            kind: kinds::START_SAGA.into(),
            saga_id: order.saga_id().into(),
            saga: Some("order".into()),
            payload: order.parts().into_bytes().into(),
            ..Envelope::default()
        };
        Input::new(topics::requests(APP), start)
    }

    /// Checks one of the processor's outputs, and gives the reply if it needs one.
    pub(crate) fn receive(&mut self, output: &Envelope<'_>) -> Result<Option<Input>> {
        let Envelope { saga_id, kind, .. } = output;
        let known = Order::of_saga(saga_id).and_then(|it| Some((it, self.sagas.get_mut(it.0 as usize)?)));
        let (order, saga) =
            known.with_context(|| format!("{kind} for {saga_id}, which was never started"))?;
        let now = Instant::now();
        let age = now - saga.started;

        let stage = match (saga.stage, order.fate(), kind.as_ref()) {
            (Stage::Started, _, "ReserveStock") => Stage::Reserving,
            (Stage::Reserving, Fate::OutOfStock, "OrderRejected") => Stage::Ended("REJECTED"),
            (Stage::Reserving, Fate::Confirmed | Fate::Declined, "ChargePayment") => Stage::Charging,
            (Stage::Charging, Fate::Confirmed, "OrderConfirmed") => Stage::Ended("CONFIRMED"),
            (Stage::Charging, Fate::Declined, "ReleaseStock") => Stage::Releasing,
            (Stage::Releasing, _, "OrderCancelled") => Stage::Ended("CANCELLED"),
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
        let (part, payload) = (stage.part(order), String::from_utf8_lossy(&output.payload));
        ensure!(payload == part, "{kind} for {saga_id} carries {payload}, not {part}");

        let pause = &mut self.window.pauses[partition_for(saga_id.as_bytes(), TASKS) as usize];
        let wait = now - saga.last_input.max(self.window.since);
        *pause = (*pause).max(wait);
        (self.window.waits, self.window.waited) = (self.window.waits + 1, self.window.waited + wait);
        (saga.stage, saga.last_input) = (stage, now);
        self.ended += u64::from(matches!(stage, Stage::Ended(_)));
        Ok(stage.reply(order, output))
    }
}

impl Stage {
    /// The payload of the output that leads to this stage.
    fn part(self, order: Order) -> String {
        match self {
            Self::Reserving | Self::Releasing => order.stock_part(),
            Self::Charging => order.payment_part(),
            Self::Started | Self::Ended(_) => order.order_part(),
        }
    }

    fn reply(self, order: Order, command: &Envelope<'_>) -> Option<Input> {
        let (participant, kind, nth) = match (self, order.fate()) {
            (Self::Reserving, Fate::OutOfStock) => ("inventory", "StockRejected", 1),
            (Self::Reserving, _) => ("inventory", "StockReserved", 1),
            (Self::Charging, Fate::Declined) => ("payment", "PaymentFailed", 2),
            (Self::Charging, _) => ("payment", "PaymentCaptured", 2),
            (Self::Releasing, _) => ("inventory", "StockReleased", 3),
            (Self::Started | Self::Ended(_), _) => return None,
        };
        let reply = Envelope {
            message_id: order.message_id(nth).into(),
            kind: kind.into(),
            saga_id: command.saga_id.clone(),
            causation_id: Some(command.message_id.clone()),
            // Without it, a success that crosses an undo makes the processor send the undo again.
            occurred_at: Some(Timestamp::now()),
            ..Envelope::default()
        };
        Some(Input::new(topics::replies(participant), reply))
    }
}

impl Input {
    fn new(topic: String, envelope: Envelope<'_>) -> Self {
        Self { topic, value: envelope.encode(), key: envelope.saga_id.into_owned() }
    }
}
