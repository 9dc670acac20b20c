//! The customers, and the inventory and payment services with their books.

use super::audit::Audit;
use super::kafka::{Broker, Record};
use super::{TASKS, chance};
use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use sagastream_proto::protocol::{Action, Answer, State, decide};
use sagastream_proto::{Envelope, kinds, partition_for};
use std::collections::BTreeMap;

const REQUESTS: &str = "app.requests";
const ORDER: &[u8] = br#"{"order":1,"stock":2,"payment":3}"#;

#[derive(Default)]
pub(super) struct Shop {
    /// Those that have been committed, and not answered.
    pub commands: Vec<Envelope<'static>>,
    orders: BTreeMap<String, Books>,
}

/// An order's row with each participant.
#[derive(Debug, Default)]
struct Books {
    stock: Option<State>,
    payment: Option<State>,
}

impl Shop {
    pub(super) fn place_order(&mut self, broker: &mut Broker, audit: &mut Audit) {
        let id = format!("order-{}", self.orders.len());
        let start =
            Envelope { saga: Some("order".into()), payload: ORDER.into(), ..message(kinds::START_SAGA, &id) };
        if chance(10) {
            send(REQUESTS, start.clone(), broker, audit);
        }
        send(REQUESTS, start, broker, audit);
        self.orders.insert(id, Books::default());
    }

    /// Of a recent order, or of the next.
    pub(super) fn cancel(&self, broker: &mut Broker, audit: &mut Audit) {
        let id = format!("order-{}", self.orders.len().saturating_sub(fastrand::usize(..3)));
        send(REQUESTS, message(kinds::CANCEL_SAGA, &id), broker, audit);
    }

    /// Handles any one command. With `mishaps`, it may come again, or its answer be lost.
    pub(super) fn answer(&mut self, mishaps: bool, broker: &mut Broker, audit: &mut Audit) -> Result<()> {
        let command = self.commands.swap_remove(fastrand::usize(..self.commands.len()));
        let (id, topic) = (&*command.saga_id, command.reply_to.as_deref().unwrap());
        let (books, is_stock) = (self.orders.get_mut(id).unwrap(), topic == "inventory.replies");
        let row = if is_stock { &mut books.stock } else { &mut books.payment };
        let answer;
        (*row, answer) = match decide(*row, command.intent.unwrap()) {
            Action::Apply if chance(15) => (Some(State::Refused), Answer::Refusal),
            Action::Apply => (Some(State::Applied), Answer::Success),
            Action::Reverse => (Some(State::Undone), Answer::Undone),
            Action::Block(answer) => (Some(State::Blocked), answer),
            Action::Say(answer) => (*row, answer),
            action => bail!("books: {id} asks for {action:?}"),
        };
        ensure!(
            books.payment != Some(State::Applied) || books.stock == Some(State::Applied),
            "books: {id} is charged without stock: {books:?}"
        );
        if !(mishaps && chance(8)) {
            let causation_id = Some(command.message_id.clone());
            send(topic, Envelope { causation_id, ..message(kind_of(answer, is_stock), id) }, broker, audit);
        }
        if mishaps && chance(8) {
            self.commands.push(command);
        }
        Ok(())
    }

    /// Once every saga has ended, the confirmed orders hold stock and money, and no other does.
    pub(super) fn check_books(&self, broker: &mut Broker, audit: &Audit) -> Result<()> {
        for (id, books) in &self.orders {
            let outcome = audit.outcome(id);
            let is_confirmed = outcome == Some("OrderConfirmed");
            let stands = [books.stock, books.payment].map(|row| row == Some(State::Applied));
            ensure!(stands == [is_confirmed; 2], "books: {id} ended as {outcome:?} with {books:?}");
            broker.note(id, if is_confirmed { "order confirmed" } else { "order not confirmed" });
        }
        Ok(())
    }
}

fn kind_of(answer: Answer, is_stock: bool) -> &'static str {
    match (answer, is_stock) {
        (Answer::Success, true) => "StockReserved",
        (Answer::Success, false) => "PaymentCaptured",
        (Answer::Refusal, true) => "StockRejected",
        (Answer::Refusal, false) => "PaymentFailed",
        (Answer::Blocked | Answer::Undone, true) => "StockReleased",
        (Answer::Blocked, false) => "PaymentCancelled",
        (Answer::Undone, false) => "PaymentRefunded",
        (Answer::NotFound, _) => kinds::NOT_FOUND,
        (Answer::StillWorking, _) => kinds::STILL_WORKING,
        (Answer::Expired, _) => kinds::EXPIRED,
    }
}

fn message<'a>(kind: &'a str, saga_id: &'a str) -> Envelope<'a> {
    Envelope { kind: kind.into(), saga_id: saga_id.into(), ..Envelope::default() }
}

/// Now and then with another partitioner.
fn send(topic: &str, message: Envelope<'_>, broker: &mut Broker, audit: &mut Audit) {
    let key = Bytes::copy_from_slice(message.saga_id.as_bytes());
    let home = partition_for(&key, TASKS);
    let partition = if chance(20) { fastrand::u32(..TASKS) } else { home };
    let id = audit.expect(key.clone(), (partition == home).then_some(broker.now));
    let value = Some(Envelope { message_id: id.to_string().into(), ..message }.encode().into());
    let record = Record { key, value, written_at: broker.now, origin: None };
    broker.partition(topic, partition.cast_signed()).append(None, record);
}
